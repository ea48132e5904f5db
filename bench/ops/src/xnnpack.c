// Each function creates one of XNNPACK's operators and binds it to arrays, or returns NULL.
#include <xnnpack.h>

xnn_operator_t add_u8(const uint8_t *a, const uint8_t *b, uint8_t *y, size_t n) {
    xnn_operator_t op;
    int failed = xnn_initialize(NULL)
        || xnn_create_add_nd_qu8(121, 0.75f, 127, 1.25f, 133, 1.5f, 0, 255, 0, &op)
        || xnn_setup_add_nd_qu8(op, 1, &n, 1, &n, a, b, y, NULL);
    return failed ? NULL : op;
}

xnn_operator_t quantize(const float *a, const float *b, int8_t *y, size_t n) {
    xnn_operator_t op;
    int failed = xnn_initialize(NULL)
        || xnn_create_convert_nc_f32_qs8(n, n, n, 0.25f, 0, -127, 127, 0, &op)
        || xnn_setup_convert_nc_f32_qs8(op, 1, a, y, NULL);
    return failed ? NULL : op;
}

xnn_operator_t add_f32(const float *a, const float *b, float *y, size_t n) {
    xnn_operator_t op;
    int failed = xnn_initialize(NULL)
        || xnn_create_add_nd_f32(-50.0f, 50.0f, 0, &op)
        || xnn_setup_add_nd_f32(op, 1, &n, 1, &n, a, b, y, NULL);
    return failed ? NULL : op;
}

void run(xnn_operator_t op) {
    xnn_run_operator(op, NULL);
}
