#include "common.h"

/* The inner loop runs over the new states, so that it needs no reduction and runs on vectors. */
static void advance(long states, In from, In score, Out best, IntOut origin) {
    for (long s = 0; s < states; s++) best[s] = score[0] + from[s], origin[s] = 0;
    for (long r = 1; r < states; r++)
        for (long s = 0; s < states; s++) {
            double through = score[r] + from[r * states + s];
            origin[s] = through > best[s] ? r : origin[s];
            best[s] = MAX(through, best[s]);
        }
}

void kernel(long steps, long states, In into, In emits, IntIn seen, IntOut path) {
    double *from = doubles(states * states), score[states], best[states];
    long *origin = malloc(steps * states * sizeof *origin), last = 0;
    for (long r = 0; r < states; r++)
        for (long s = 0; s < states; s++) from[r * states + s] = into[s * states + r];
    memcpy(score, emits + seen[0] * states, sizeof score);
    for (long t = 1; t < steps; t++) {
        advance(states, from, score, best, origin + t * states);
        for (long s = 0; s < states; s++) score[s] = best[s] + emits[seen[t] * states + s];
    }
    for (long s = 1; s < states; s++) last = score[s] > score[last] ? s : last;
    path[steps - 1] = last;
    for (long t = steps - 1; t > 0; t--) path[t - 1] = origin[t * states + path[t]];
    free(from), free(origin);
}
