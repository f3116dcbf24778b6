#include "common.h"

void kernel(long n, long m, In samples, In grid, double width, Out out) {
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        double total = 0.0;
        for (long j = 0; j < n; j++) {
            double z = (grid[i] - samples[j]) / width;
            total += exp(-0.5 * z * z);
        }
        out[i] = total / n / (width * sqrt(2.0 * M_PI));
    }
}
