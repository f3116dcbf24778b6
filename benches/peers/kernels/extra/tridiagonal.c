#include "common.h"

static void eliminate(long n, In below, In diagonal, In above, In b, Out x) {
    double pivots[n], pivot = pivots[0] = diagonal[0], last = x[0] = b[0];
    for (long i = 1; i < n; i++) {
        double factor = below[i] / pivot;
        pivots[i] = pivot = diagonal[i] - factor * above[i - 1];
        x[i] = last = b[i] - factor * last;
    }
    x[n - 1] = last /= pivot;
    for (long i = n - 2; i >= 0; i--) x[i] = last = (x[i] - above[i] * last) / pivots[i];
}

void kernel(long m, long n, In below, In diagonal, In above, In b, Out x) {
#pragma omp parallel for
    for (long k = 0; k < m; k++) eliminate(n, below + k * n, diagonal + k * n, above + k * n, b + k * n, x + k * n);
}
