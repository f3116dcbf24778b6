#include "common.h"

static long place(long board, long columns, long left, long right) {
    if (columns == board) return 1;
    long ways = 0;
    for (long open = board & ~(columns | left | right); open; open &= open - 1) {
        long bit = open & -open;
        ways += place(board, columns | bit, (left | bit) << 1, (right | bit) >> 1);
    }
    return ways;
}

void kernel(long n, IntOut out) {
    long ways = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : ways)
    for (long k = 0; k < n; k++) ways += place((1L << n) - 1, 1L << k, 2L << k, (1L << k) >> 1);
    *out = ways;
}
