// Each function binds one of XNNPACK's operators to arrays once, and runs it `calls` times.
#include <xnnpack.h>

static bool run(xnn_operator_t op, unsigned calls) {
    while (calls--)
        if (xnn_run_operator(op, NULL)) return false;
    return true;
}

bool add_u8(const uint8_t *a, const uint8_t *b, uint8_t *y, size_t n, unsigned calls) {
    static xnn_operator_t op;
    if (!op && (xnn_initialize(NULL) || xnn_create_add_nd_qu8(121, 0.75f, 127, 1.25f, 133, 1.5f, 0, 255, 0, &op)))
        return false;
    return !xnn_setup_add_nd_qu8(op, 1, &n, 1, &n, a, b, y, NULL) && run(op, calls);
}

bool quantize(const float *a, const float *b, int8_t *y, size_t n, unsigned calls) {
    static xnn_operator_t op;
    if (!op && (xnn_initialize(NULL) || xnn_create_convert_nc_f32_qs8(n, n, n, 0.25f, 0, -127, 127, 0, &op)))
        return false;
    return !xnn_setup_convert_nc_f32_qs8(op, 1, a, y, NULL) && run(op, calls);
}

bool add_f32(const float *a, const float *b, float *y, size_t n, unsigned calls) {
    static xnn_operator_t op;
    if (!op && (xnn_initialize(NULL) || xnn_create_add_nd_f32(-50.0f, 50.0f, 0, &op))) return false;
    return !xnn_setup_add_nd_f32(op, 1, &n, 1, &n, a, b, y, NULL) && run(op, calls);
}
