#include "common.h"

enum { BLOCK = 32 };

/* A block of rows stays in cache between its two uses, and its exponentials run on vectors. */
void kernel(long n, long d, In w, In x, In y, Out g) {
    memset(g, 0, d * sizeof *g);
#pragma omp parallel for reduction(+ : g[ : d])
    for (long first = 0; first < n; first += BLOCK) {
        long rows = MIN(BLOCK, n - first);
        double z[BLOCK];
        for (long i = 0; i < rows; i++) {
            double total = 0.0;
            for (long j = 0; j < d; j++) total += x[(first + i) * d + j] * w[j];
            z[i] = total;
        }
        for (long i = 0; i < rows; i++) z[i] = -y[first + i] / (n * (1.0 + exp(y[first + i] * z[i])));
        for (long i = 0; i < rows; i++)
            for (long j = 0; j < d; j++) g[j] += z[i] * x[(first + i) * d + j];
    }
}
