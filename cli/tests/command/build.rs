//! What `lanefuse build` writes and refuses.

use object::read::archive::ArchiveFile;
use object::{Architecture, BinaryFormat, Object, ObjectSymbol};

use crate::support::{Folder, LANEFUSE, has_tools, is_x86_linux, text};

const KERNELS: &str = include_str!("kernels.fuse");
const FILES: [&str; 3] = ["kernels.h", "kernels.rs", "libkernels.a"];

pub fn built(source: &str, options: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.write("kernels.fuse", source);
    folder.run(LANEFUSE, &[&["build", "kernels.fuse", "-o", "out"], options].concat());
    folder
}

#[test]
fn the_header_declares_parameters_then_outputs_then_sizes() {
    let header = text(&built(KERNELS, &["--target", "neon"]).read("out/kernels.h"));
    let declarations: Vec<_> = header.lines().filter(|line| line.ends_with(");")).collect();
    insta::assert_snapshot!(declarations.join("\n"));
}

#[test]
fn the_same_source_gives_the_same_bytes_with_no_other_tool() {
    let source = KERNELS.split_once("kernel scalars").unwrap().0;
    let folder = built(source, &[]);
    assert_eq!(folder.list("out"), FILES);
    folder.write("elsewhere/kernels.fuse", source);
    let mut again = folder.command(LANEFUSE, &["build", "elsewhere/kernels.fuse", "-o", "a/b"]);
    assert!(again.env_clear().env("PATH", "").status().unwrap().success());
    for file in FILES {
        assert!(
            folder.read(&format!("out/{file}")) == folder.read(&format!("a/b/{file}")),
            "{file}"
        );
    }
}

#[test]
fn each_platform_gets_its_object_format_and_an_index() {
    let source = "kernel wave(x: f32[r, c]) -> (y: f32[r, c]) { y = sin(x) - mean(x, axis=0); }";
    for (name, architecture) in
        [("x86_64", Architecture::X86_64), ("aarch64", Architecture::Aarch64)]
    {
        for (system, format, symbol) in [
            ("unknown-linux-musl", BinaryFormat::Elf, "wave"),
            ("apple-darwin", BinaryFormat::MachO, "_wave"),
            ("pc-windows-msvc", BinaryFormat::Coff, "wave"),
        ] {
            let bytes =
                built(source, &["--triple", &format!("{name}-{system}")]).read("out/libkernels.a");
            let archive = ArchiveFile::parse(&*bytes).unwrap();
            let mut index = archive.symbols().unwrap().unwrap();
            let entry = index.find(|entry| entry.unwrap().name() == symbol.as_bytes()).unwrap();
            let member =
                archive.member(entry.unwrap().offset()).unwrap().data(&*bytes).unwrap().to_vec();
            let object = object::File::parse(&*member).unwrap();
            assert_eq!((object.architecture(), object.format()), (architecture, format));
            let symbol = object.symbol_by_name(symbol).unwrap();
            assert!(symbol.is_global() && symbol.section_index().is_some());
        }
    }
}

const AWKWARD: &str = "
    kernel match(int: f32[self], α: f32, NAN: f32, type: f32, None: f32, scratch: f32[r, _])
        -> (class: f32[self], errno: f32[r, _])
    {
        class = int * α + NAN * type + None;
        errno = scratch - sum(scratch, axis=0);
    }
    kernel peak(x: i32[rows, cols] stride pitch) -> (y: i32) { y = max(x); }
    kernel ramp(x: mut u8[n]) { x = x + 2*where(x > 0, n, 1); }
    kernel count(paths: i8) -> (y: i64) { y = sum(index(shape=[paths])); }";

#[test]
fn the_header_is_c_and_cpp_whatever_the_parameters_are_called() {
    if has_tools(&["cc", "c++"]) {
        let folder = built(AWKWARD, &[]);
        let includes = "#include <errno.h>\n#include <math.h>\n#include \"out/kernels.h\"\n";
        let main = "int main(void) { int64_t y; count(4, &y); return y != 6; }\n";
        for (compiler, standard, file) in
            [("cc", "-std=c99", "main.c"), ("c++", "-std=c++11", "main.cpp")]
        {
            folder.write(file, format!("{includes}{includes}{main}"));
            let strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"];
            folder.run(compiler, &[&strict[..], &[standard, file, "-Lout", "-lkernels"]].concat());
            assert!(folder.shell("./a.out").status.success());
        }
    }
}

#[test]
fn the_rust_bindings_need_only_core_and_check_their_arguments() {
    if has_tools(&["rustc"]) {
        let folder = built(AWKWARD, &[]);
        folder.write("kernels.rs", "#![no_std]\ninclude!(\"out/kernels.rs\");");
        folder.write("main.rs", include_str!("bindings_user.rs.in"));
        folder.run(
            "rustc",
            &["--edition=2021", "-Dwarnings", "--crate-type=lib", "-Lout", "kernels.rs"],
        );
        folder.run("rustc", &["--edition=2024", "--extern=kernels=libkernels.rlib", "main.rs"]);
        let output = folder.shell("./main");
        assert!(output.status.success(), "{}", text(&output.stderr));
    }
}

#[test]
fn a_shared_library_exports_the_kernels() {
    if is_x86_linux() && has_tools(&["cc"]) {
        let folder = built(AWKWARD, &["--shared"]);
        let main =
            "#include \"out/kernels.h\"\nint main(void) { int64_t y; count(4, &y); return y; }";
        folder.write("main.c", main);
        assert_eq!(folder.shell("cc main.c out/libkernels.so && ./a.out").status.code(), Some(6));
    }
}

#[test]
fn a_failed_build_says_why_and_writes_nothing() {
    let good = "kernel good(x: mut f32[n]) { x = -x; }\n";
    let folder = built(good, &[]);
    let before = FILES.map(|file| folder.read(&format!("out/{file}")));
    let refuses = |source: &str, options: &[&str], cause: &str| {
        folder.write("kernels.fuse", source);
        for output in ["out", "new"] {
            folder.refuses(&[&["build", "kernels.fuse", "-o", output], options].concat(), 1, cause);
        }
    };
    for (name, cause) in [
        ("double", "keyword"),
        ("template", "keyword"),
        ("self", "Rust"),
        ("größe", "ASCII"),
        ("_start", "reserved"),
        ("SIZE_MAX", "macro"),
        ("UINT8_C", "macro"),
        ("exp", "C library"),
        ("memcpy", "C library"),
        ("main", "C library"),
        ("good_scratch_size", "size function"),
    ] {
        refuses(&format!("{good}kernel {name}(x: mut f32[n]) {{ x = -x; }}"), &[], cause);
    }
    refuses(&format!("{good}kernel bad(x: mut f32[n]) {{ x = y; }}"), &[], "kernels.fuse:2:33");
    refuses("2 * x", &[], "declares no kernel");
    refuses("kernel k(x: mut f32[n] stride s) { x = -x; }", &[], "last axis");
    refuses("kernel k(x: mut u8[h, w, 3] stride p) { x = ~x; }", &[], "`[h stride p, w, 3]`");
    refuses("kernel k(x: mut u8[h stride 11, 4, 3]) { x = ~x; }", &[], "overlap");
    refuses("kernel k(x: mut f32[n, 4] stride 3) { x = -x; }", &[], "overlap");
    refuses(
        "kernel k(x: mut f32[n, 4] stride s, s: i64) { x = -x; }",
        &[],
        "parameter and a stride",
    );
    for (option, cause) in [
        ("--triple=i686-unknown-linux-gnu", "32-bit"),
        ("--triple=x86_64-unknown-linux-gnux32", "32-bit"),
        ("--triple=riscv64gc-unknown-linux-gnu", "neither"),
        ("--triple=toaster", "unknown"),
        ("--target=avx2,neon", "does not run on"),
        ("--target=interp", "no machine code"),
    ] {
        refuses(good, &[option], cause);
    }
    assert_eq!(folder.list("."), ["kernels.fuse", "out"]);
    assert_eq!(folder.list("out"), FILES);
    assert!(before == FILES.map(|file| folder.read(&format!("out/{file}"))));

    folder.write("blocked/kernels.rs/file", "");
    folder.refuses(&["build", "kernels.fuse", "-o", "blocked"], 1, "kernels.rs");
    assert_eq!(folder.list("blocked"), ["kernels.rs"]);
}
