// Applies a library's vector routine to whole arrays.
#include <stddef.h>

typedef char Vector __attribute__((vector_size(VECTOR_BYTES)));

void apply_unary(Vector (*routine)(Vector), const Vector *a, const Vector *b, Vector *y, size_t bytes) {
    for (size_t i = 0; i < bytes / VECTOR_BYTES; i++) y[i] = routine(a[i]);
}

void apply_binary(Vector (*routine)(Vector, Vector), const Vector *a, const Vector *b, Vector *y, size_t bytes) {
    for (size_t i = 0; i < bytes / VECTOR_BYTES; i++) y[i] = routine(a[i], b[i]);
}
