#include "common.h"

void kernel(long n, long d, In x, Out out) {
    Out mean = calloc(d, sizeof *mean), spread = doubles(d), centred = doubles(n * d);
#pragma omp parallel for reduction(+ : mean[ : d])
    for (long i = 0; i < n; i++)
        for (long j = 0; j < d; j++) mean[j] += x[i * d + j];
    for (long j = 0; j < d; j++) mean[j] /= n;
#pragma omp parallel for
    for (long i = 0; i < n; i++)
        for (long j = 0; j < d; j++) centred[i * d + j] = x[i * d + j] - mean[j];
    scipy_cblas_dsyrk(ROW_MAJOR, LOWER, TRANSPOSED, d, n, 1.0, centred, d, 0.0, out, d);
    for (long j = 0; j < d; j++) spread[j] = sqrt(out[j * d + j]);
    for (long i = 0; i < d; i++)
        for (long j = 0; j <= i; j++) out[j * d + i] = out[i * d + j] /= spread[i] * spread[j];
    free(mean), free(spread), free(centred);
}
