#include "common.h"

static inline void pull(long d, In u, In v, double rating, Out d_u, Out d_v) {
    double error = -rating;
    for (long k = 0; k < d; k++) error += u[k] * v[k];
    for (long k = 0; k < d; k++) d_u[k] += 2.0 * error * v[k], d_v[k] += 2.0 * error * u[k];
}

void kernel(long n, long d, long m, In u, In v, IntIn users, IntIn items, In ratings, Out d_u, Out d_v) {
    memset(d_u, 0, n * d * sizeof *d_u);
    memset(d_v, 0, n * d * sizeof *d_v);
#pragma omp parallel for reduction(+ : d_u[ : n * d], d_v[ : n * d])
    for (long e = 0; e < m; e++) {
        long i = users[e] * d, j = items[e] * d;
        pull(d, u + i, v + j, ratings[e], d_u + i, d_v + j);
    }
}
