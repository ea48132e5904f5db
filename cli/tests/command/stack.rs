//! A built kernel takes at most 80 KiB of stack, or is refused.

use crate::harness::Harness;
use crate::support::{Folder, has_tools, is_x86_linux, text};

/// Bands of several sizes, beside buffers that are small, that fill the stack, or that grow.
const KERNELS: &str = "
    kernel sums(x: f32[rows, cols]) -> (y: f32[1, cols]) { y = sum(x, axis=0); }
    kernel means(x: f64[rows, cols]) -> (y: f64[1, cols]) { y = mean(x, axis=0); }
    kernel all(x: f64[rows, cols]) -> (y: f64[1, cols]) {
        y = std(x, axis=0) + var(x*2, axis=0) + std(x*3, axis=0) + prod(x, axis=0);
    }
    kernel centred(x: f32[rows, 16384]) -> (y: f32[rows, 16384]) { y = x - mean(x, axis=0); }
    kernel half(x: f32[rows, 8192]) -> (y: f32[rows, 8192]) { y = x - mean(x, axis=0); }
    kernel softmax(x: f32[rows, cols]) -> (y: f16[rows, cols]) {
        let e = exp(x - max(x, axis=1));
        y = f16(e / sum(e, axis=1));
    }";

/// Runs the harness's `main` on a thread, and fails if that writes 80 KiB below its first frame.
const MEASURE: &str = r#"
#include <pthread.h>
#include <string.h>
int __real_main(void);
static _Alignas(4096) unsigned char stack[1 << 20];
static void *run(void *status) {
    unsigned char *top = __builtin_frame_address(0);
    int *result = status;
    *result = __real_main();
    for (unsigned char *byte = stack; byte < top - (80 << 10); byte++) *result |= (*byte != 0xa5) << 1;
    return 0;
}
int __wrap_main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    int status = 1;
    memset(stack, 0xa5, sizeof stack);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    if (pthread_create(&thread, &attributes, run, &status) == 0) pthread_join(thread, 0);
    return status;
}"#;

#[test]
fn bands_and_buffers_fit_together() {
    if is_x86_linux() && has_tools(&["gcc"]) {
        let harness = Harness::new(
            KERNELS,
            &[],
            &[&[("rows", 20), ("cols", 700)], &[("rows", 300), ("cols", 70)]],
        );
        assert!(!text(&harness.folder.read("kernels.h")).contains("_scratch_size"));
        harness.folder.write("measure.c", MEASURE);
        harness.link("gcc", &["measure.c", "-pthread", "-Wl,--wrap=main,-z,now"]);
        harness.check(&["main"]);
    }
}

#[test]
fn a_kernel_that_cannot_fit_is_refused() {
    let sums: Vec<_> = (1..=20).map(|k| format!("sum(x*{k}, axis=[0, 2])")).collect();
    let folder = Folder::new();
    let body = sums.join(" + ");
    folder.write(
        "many.fuse",
        format!("kernel many(x: f64[a, b, c]) -> (y: f64[1, b, 1]) {{ y = {body}; }}"),
    );
    folder.refuses(&["build", "many.fuse", "-o", "."], 1, "80 KiB of stack");
}
