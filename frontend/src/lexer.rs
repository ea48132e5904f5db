//! Source text to tokens.

use logos::Logos;

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::syntax::Infix;

/// `let`, `fn`, `for` and the other keywords are names here: what follows them makes them keywords.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[\s\u{feff}]+")]
#[logos(skip(r"#[^\r\n]*", allow_greedy = true))]
pub(crate) enum Token {
    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*")]
    Name,
    /// Anything that starts as a number does, so that `2x` is one faulty token.
    #[regex(r"([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9][0-9_]*)([eE][+-][0-9])?[0-9a-zA-Z_]*")]
    Number,
    #[token("||", |_| Infix::LogicalOr)]
    #[token("&&", |_| Infix::LogicalAnd)]
    #[token("==", |_| Infix::Equal)]
    #[token("!=", |_| Infix::NotEqual)]
    #[token("<", |_| Infix::Less)]
    #[token("<=", |_| Infix::LessEqual)]
    #[token(">", |_| Infix::Greater)]
    #[token(">=", |_| Infix::GreaterEqual)]
    #[token("|", |_| Infix::Or)]
    #[token("^", |_| Infix::Xor)]
    #[token("&", |_| Infix::And)]
    #[token("<<", |_| Infix::ShiftLeft)]
    #[token(">>", |_| Infix::ShiftRight)]
    #[token("+", |_| Infix::Plus)]
    #[token("-", |_| Infix::Minus)]
    #[token("*", |_| Infix::Times)]
    #[token("/", |_| Infix::Divide)]
    #[token("//", |_| Infix::FloorDivide)]
    #[token("%", |_| Infix::Modulo)]
    #[token("**", |_| Infix::Power)]
    Infix(Infix),
    #[regex(r#""[^"\r\n]*"|'[^'\r\n]*'"#)]
    Text,
    #[token(".")]
    Dot,
    #[token("..")]
    Range,
    #[token("...")]
    Ellipsis,
    #[token("!")]
    Bang,
    #[token("~")]
    Tilde,
    #[token("=")]
    Equals,
    #[token("->")]
    Arrow,
    #[token(",")]
    Comma,
    #[token(":")]
    Colon,
    #[token(";")]
    Semicolon,
    #[token("(")]
    Open,
    #[token(")")]
    Close,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    End,
}

/// The tokens of `source`, the last of them [`Token::End`].
pub(crate) fn tokenize(source: &str) -> Result<Vec<(Token, Span)>> {
    let mut tokens: Vec<(Token, Span)> = Vec::with_capacity(source.len().min(256) / 2 + 1);
    let mut lexer = Token::lexer(source);
    while let Some(token) = lexer.next() {
        let mut range = lexer.span();
        let Ok(token) = token else { return Err(stray_character(source, range.start)) };
        // In `0..n` the first point is not the number's.
        if token == Token::Number
            && lexer.slice().ends_with('.')
            && lexer.remainder().starts_with('.')
        {
            range.end -= 1;
            lexer = Token::lexer(source);
            lexer.bump(range.end);
        }
        tokens.push((token, Span { start: range.start as u32, end: range.end as u32 }));
    }
    let end = tokens.last().map_or(0, |(_, span)| span.end);
    tokens.push((Token::End, Span { start: end, end }));
    Ok(tokens)
}

/// Whether `text` is exactly one name.
pub(crate) fn is_name(text: &str) -> bool {
    let mut lexer = Token::lexer(text);
    lexer.next() == Some(Ok(Token::Name)) && lexer.span() == (0..text.len())
}

fn stray_character(source: &str, at: usize) -> Diagnostic {
    let stray = source[at..].chars().next().unwrap_or_default();
    let span = Span { start: at as u32, end: (at + stray.len_utf8()) as u32 };
    let help = match stray {
        '?' => "choose between values with `where(condition, a, b)`",
        '"' | '\'' => "close the quotes on the same line",
        '\0' => "the text looks like UTF-16; save it as UTF-8",
        '\u{2212}' | '\u{2013}' | '\u{2014}' => "write a plain `-`",
        '×' | '·' | '⋅' => "write `*`",
        '÷' => "write `/`",
        '²' | '³' => "write a power as `x ** 2`",
        _ => "remove it, or start a comment with `#`",
    };
    span.error(format!("unexpected character `{}`", stray.escape_debug())).with_help(help)
}
