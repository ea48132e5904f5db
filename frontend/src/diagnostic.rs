//! Errors that point into the source.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// How many characters of a long line are shown before, within and after the marked place.
const EXCERPT: usize = 50;

/// The longest word that a message quotes whole.
const LONGEST_WORD: usize = 80;

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// An error at this place.
    #[cold]
    pub fn error(self, message: impl AsRef<str>) -> Diagnostic {
        Diagnostic::new(message).at(self)
    }
}

/// What is wrong with a kernel or with a call of it, where, and how to put it right.
///
/// `Display` gives the message, the marked source line and the help, without a leading `error:`.
#[derive(Clone, PartialEq, Eq)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Default, PartialEq, Eq)]
struct Details {
    message: String,
    help: Option<String>,
    span: Option<Span>,
    /// The call through which a fault inside a `fn` was reached.
    call: Option<Span>,
    source: Arc<String>,
}

impl Diagnostic {
    #[cold]
    pub(crate) fn new(message: impl AsRef<str>) -> Diagnostic {
        Diagnostic(Box::new(Details { message: abridge(message.as_ref()), ..Details::default() }))
    }

    pub(crate) fn at(mut self, span: Span) -> Diagnostic {
        self.0.span = Some(span);
        self
    }

    pub(crate) fn with_help(mut self, help: impl AsRef<str>) -> Diagnostic {
        self.0.help = Some(abridge(help.as_ref()));
        self
    }

    /// Suggests the candidate that `name` is likely a misspelling of, or else gives `help`.
    pub(crate) fn suggesting<'a>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = &'a str>,
        help: impl AsRef<str>,
    ) -> Diagnostic {
        match nearest(name, candidates) {
            Some(near) => self.with_help(format!("did you mean `{near}`?")),
            None => self.with_help(help),
        }
    }

    pub(crate) fn called_from(mut self, call: Option<Span>) -> Diagnostic {
        self.0.call = call;
        self
    }

    pub(crate) fn within(mut self, source: &Arc<String>) -> Diagnostic {
        self.0.source = source.clone();
        self
    }

    /// The cause, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The fix, in one line.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The bytes of the source that are at fault, unless no one place is.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.map(Span::range)
    }

    /// The whole report, from `error:` on, naming the file `path`, in ANSI colours if asked.
    pub fn render(&self, path: Option<&str>, colour: bool) -> String {
        let Details { message, help, span, call, source } = &*self.0;
        let marked = [(*span, AnnotationKind::Primary), (*call, AnnotationKind::Context)];
        let excerpts = marked.map(|(span, kind)| Some((Excerpt::new(source, span?), kind)));
        let mut group = Group::with_title(Level::ERROR.primary_title(message));
        for (Excerpt { text, marked, line, hidden_column }, kind) in excerpts.iter().flatten() {
            let path = path.unwrap_or("<source>");
            let label = match (kind, hidden_column) {
                (AnnotationKind::Context, _) => Some("in this call".to_owned()),
                (_, column) => column.map(|column| format!("at {path}:{line}:{column}")),
            };
            // The heading would count its column from the start of the excerpt.
            let heading = hidden_column.is_none().then_some(path);
            let snippet = Snippet::source(text).line_start(*line).path(heading);
            group = group.element(snippet.annotation(kind.span(marked.clone()).label(label)));
        }
        let group = group.elements(help.iter().map(|help| Level::HELP.message(help)));
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.term_width(8 * EXCERPT).render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.render(None, false).trim_start_matches("error: "))
    }
}

/// The report, so that `unwrap` and `main` print something readable.
impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostic {}

/// The part of a line around a span. A line may be megabytes long.
struct Excerpt {
    text: String,
    marked: Range<usize>,
    line: usize,
    /// The span's column, if the start of the line is left out.
    hidden_column: Option<usize>,
}

impl Excerpt {
    fn new(source: &str, span: Span) -> Excerpt {
        let (earlier, rest) = source.split_at(span.start as usize);
        let before = earlier.rsplit(['\n', '\r', '\u{feff}']).next().unwrap_or_default();
        let rest = rest.split(['\n', '\r']).next().unwrap_or_default();
        let column = before.chars().count() + 1;
        let is_long = column + rest.chars().count() > 3 * EXCERPT;
        let limit = if is_long { EXCERPT } else { usize::MAX };
        let head = |text: &str| text.char_indices().nth(limit).map_or(text.len(), |(at, _)| at);

        let cut = before.char_indices().nth_back(limit);
        let mut text = match cut {
            Some((at, _)) => format!("...{}", &before[at..]),
            None => before.to_owned(),
        };
        let width = head(&rest[..span.range().len().min(rest.len())]);
        let marked = text.len()..text.len() + width;
        let end = width + head(&rest[width..]);
        text.extend([&rest[..end], if end < rest.len() { "..." } else { "" }]);
        let line = earlier.matches('\n').count() + 1;
        Excerpt { text, marked, line, hidden_column: cut.map(|_| column) }
    }
}

/// Shortens each overlong word, since a name or a number may be as long as the source.
fn abridge(text: &str) -> String {
    let shorten = |word: &str| match word.char_indices().nth(LONGEST_WORD) {
        Some((at, _)) => format!("{}...{}", &word[..at], if word.contains('`') { "`" } else { "" }),
        None => word.to_owned(),
    };
    text.split(' ').map(shorten).collect::<Vec<_>>().join(" ")
}

/// The candidate that is a slip of the fingers away from `name`.
fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lower = name.to_lowercase();
    let reach = (name.chars().count() + 1) / 3;
    candidates
        .into_iter()
        .filter(|near| *near != name && name.len().max(near.len()) <= LONGEST_WORD)
        .map(|near| (strsim::osa_distance(&lower, &near.to_lowercase()), near))
        .filter(|&(distance, _)| distance <= reach)
        .min_by_key(|&(distance, near)| (distance, strsim::osa_distance(name, near)))
        .map(|(_, near)| near)
}

/// Names in backticks for a message; only the first few of many.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(12).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| "...".to_owned()));
    shown.join(", ")
}

/// `1 operand` or `2 operands`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
