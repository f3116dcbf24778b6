#include "common.h"

enum { BAND = 32 };

/* The adjoints of one row's differences. `across` is stored one place to the right. */
static void pulls(long n, In row, double weight, Out down, Out across) {
    for (long j = 0; j < n - 1; j++) {
        double a = row[n + j] - row[j], b = row[j + 1] - row[j], scale = weight / sqrt(a * a + b * b + 1e-4);
        down[j] = scale * a, across[j + 1] = scale * b;
    }
}

void kernel(long n, In u, In noisy, double weight, Out g) {
#pragma omp parallel for
    for (long first = 0; first < n; first += BAND) {
        double above[n], down[n], across[n + 1];
        memset(above, 0, sizeof above), memset(down, 0, sizeof down), memset(across, 0, sizeof across);
        if (first > 0) pulls(n, u + (first - 1) * n, weight, above, across);
        for (long i = first; i < MIN(first + BAND, n); i++) {
            if (i < n - 1) pulls(n, u + i * n, weight, down, across);
            else memset(down, 0, sizeof down), memset(across, 0, sizeof across);
            for (long j = 0; j < n; j++) {
                g[i * n + j] = u[i * n + j] - noisy[i * n + j] + above[j] - down[j] + across[j] - across[j + 1];
                above[j] = down[j];
            }
        }
    }
}
