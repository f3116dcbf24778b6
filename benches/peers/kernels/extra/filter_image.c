#include "common.h"

void kernel(long side, long k, In image, In weights, Out out) {
    long n = side - k + 1;
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        Out row = out + i * n;
        memset(row, 0, n * sizeof *row);
        for (long a = 0; a < k; a++)
            for (long b = 0; b < k; b++)
                for (long j = 0; j < n; j++) row[j] += weights[a * k + b] * image[(i + a) * side + b + j];
    }
}
