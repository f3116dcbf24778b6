#include "common.h"

void kernel(long n, long m, In xs, In ys, In points, Out out) {
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        double x = points[i];
        long low = 0;
        /* Halving a width, not a pair of bounds, makes gcc select where it would branch. */
        for (long width = n - 1; width > 1; width -= width >> 1) {
            long middle = low + (width >> 1);
            low = xs[middle] <= x ? middle : low;
        }
        out[i] = ys[low] + (ys[low + 1] - ys[low]) * (x - xs[low]) / (xs[low + 1] - xs[low]);
    }
}
