#include "common.h"

void kernel(long n, long d, In q, In k, In v, Out out) {
    Out scores = doubles(n * n);
    scipy_cblas_dgemm(ROW_MAJOR, PLAIN, TRANSPOSED, n, n, d, 1.0 / sqrt(d), q, d, k, d, 0.0, scores, n);
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        double *row = scores + i * n, top = row[0], total = 0.0;
        for (long j = 0; j < n; j++) top = MAX(top, row[j]);
        for (long j = 0; j < n; j++) total += row[j] = exp(row[j] - top);
        for (long j = 0; j < n; j++) row[j] /= total;
    }
    scipy_cblas_dgemm(ROW_MAJOR, PLAIN, PLAIN, n, d, n, 1.0, scores, n, v, d, 0.0, out, d);
    free(scores);
}
