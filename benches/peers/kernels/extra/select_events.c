#include "common.h"

void kernel(long n, In px, In py, IntIn charge, double cut, IntOut count, Out mean, Out most) {
    long kept = 0;
    double total = 0.0, top = 0.0;
#pragma omp parallel for reduction(+ : kept, total) reduction(max : top)
    for (long i = 0; i < n; i++) {
        double momentum = sqrt(px[i] * px[i] + py[i] * py[i]);
        long passes = (momentum > cut) & (charge[i] > 0);
        double share = passes ? momentum : 0.0;
        kept += passes, total += share, top = fmax(top, share);
    }
    *count = kept, *mean = total / kept, *most = top;
}
