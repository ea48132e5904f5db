/* Turns an image grey, then takes each column's mean away. */

#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

enum { ROWS = 2, COLS = 2 };

int main(void) {
    const uint8_t image[ROWS * COLS * 3] = {255, 0, 0, 0, 255, 0, 0, 0, 0, 255, 255, 255};
    const float weights[3] = {0.25f, 0.5f, 0.25f};
    float grey[ROWS * COLS];
    to_grey(image, weights, grey, ROWS, COLS);

    void *scratch = malloc(centre_columns_scratch_size(ROWS, COLS));
    if (!scratch) return EXIT_FAILURE;
    centre_columns(grey, ROWS, COLS, scratch);
    free(scratch);

    printf("%g %g\n%g %g\n", grey[0], grey[1], grey[2], grey[3]);
    return grey[0] == 31.875f && grey[3] == 63.75f ? EXIT_SUCCESS : EXIT_FAILURE;
}
