#include "common.h"

void kernel(long n, long capacity, IntIn weights, IntIn values, IntOut out) {
    long *best = calloc(capacity + 1, sizeof *best);
    for (long item = 0; item < n; item++) {
        long weight = weights[item], value = values[item];
#pragma GCC ivdep
        for (long room = capacity; room >= weight; room--) best[room] = MAX(best[room], best[room - weight] + value);
    }
    *out = best[capacity];
    free(best);
}
