#include "common.h"

void kernel(long n, IntOut out) {
    unsigned char *prime = memset(malloc(n), 1, n);
    prime[0] = prime[1] = 0;
    for (long p = 2; p * p < n; p++)
        if (prime[p])
            for (long multiple = p * p; multiple < n; multiple += p) prime[multiple] = 0;
    long count = 0;
    for (long i = 0; i < n; i++) count += prime[i];
    *out = count;
    free(prime);
}
