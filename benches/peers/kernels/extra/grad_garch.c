#include "common.h"

void kernel(long n, In p, In returns, Out g) {
    Out tape = doubles(n);
    double variance = 1.0, w = 0.0, g0 = 0.0, g1 = 0.0, g2 = 0.0;
    for (long t = 0; t < n; t++) {
        tape[t] = variance;
        variance = p[0] + p[1] * (returns[t] * returns[t]) + p[2] * variance;
    }
    for (long t = n - 1; t >= 0; t--) {
        double square = returns[t] * returns[t], inverse = 1.0 / tape[t];
        g0 += w, g1 += w * square, g2 += w * tape[t];
        w = p[2] * w + 0.5 * inverse * (1.0 - square * inverse);
    }
    g[0] = g0, g[1] = g1, g[2] = g2;
    free(tape);
}
