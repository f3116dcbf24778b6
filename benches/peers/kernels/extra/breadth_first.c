#include "common.h"

void kernel(long n, IntIn starts, IntIn neighbours, IntOut distance) {
    IntOut queue = malloc(n * sizeof *queue);
    memset(distance, -1, n * sizeof *distance);
    distance[0] = queue[0] = 0;
    for (long head = 0, tail = 1; head < tail; head++) {
        long vertex = queue[head], further = distance[vertex] + 1;
        for (long k = starts[vertex]; k < starts[vertex + 1]; k++)
            if (distance[neighbours[k]] < 0) distance[queue[tail++] = neighbours[k]] = further;
    }
    free(queue);
}
