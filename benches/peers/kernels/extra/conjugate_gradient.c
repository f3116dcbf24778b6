#include "common.h"

void kernel(long n, long steps, In diagonal, In b, Out x) {
    Out r = doubles(n), q = doubles(n), padded = doubles(n + 16);
    double *p = padded + 8, error = 0.0;
    p[-1] = p[n] = 0.0;
    for (long i = 0; i < n; i++) x[i] = 0.0, p[i] = r[i] = b[i], error += b[i] * b[i];
    for (long step = 0; step < steps; step++) {
        double curvature = 0.0, last = error;
#pragma omp parallel for simd reduction(+ : curvature)
        for (long i = 0; i < n; i++) {
            q[i] = diagonal[i] * p[i] - p[i - 1] - p[i + 1];
            curvature += p[i] * q[i];
        }
        double alpha = last / curvature;
        error = 0.0;
#pragma omp parallel for simd reduction(+ : error)
        for (long i = 0; i < n; i++) {
            r[i] -= alpha * q[i];
            error += r[i] * r[i];
        }
        double beta = error / last;
#pragma omp parallel for simd
        for (long i = 0; i < n; i++) x[i] += alpha * p[i], p[i] = r[i] + beta * p[i];
    }
    free(r), free(q), free(padded);
}
