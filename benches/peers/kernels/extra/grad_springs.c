#include "common.h"

static void pull(long first, long stop, In x, IntIn ends, In rest, Out g) {
    for (long e = first; e < stop; e++) {
        long a = 3 * ends[2 * e], b = 3 * ends[2 * e + 1];
        double d[3] = {x[a] - x[b], x[a + 1] - x[b + 1], x[a + 2] - x[b + 2]};
        double length = sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]), scale = 2.0 * (length - rest[e]) / length;
        for (long k = 0; k < 3; k++) g[a + k] += scale * d[k], g[b + k] -= scale * d[k];
    }
}

void kernel(long n, long m, In x, IntIn ends, In rest, Out g) {
    memset(g, 0, 3 * n * sizeof *g);
#pragma omp parallel for reduction(+ : g[ : 3 * n])
    for (long first = 0; first < m; first += 1024) pull(first, MIN(first + 1024, m), x, ends, rest, g);
}
