// ICAT's thresholds: one order statistic for each class, found a byte at a time from histograms, highest byte first.
// Probabilities are not negative, so their bits order as they do.
#pragma once
#include "numbers.cuh"

constexpr int DIGITS = 256;

// What is known of a class's statistic: its bytes so far, and its rank among the pixels that share them.
struct Search {
    unsigned prefix, rank;
};

// Block (x, y) counts the byte at `shift` of run x of the pixels, for group y of the classes.
template <int GROUP>
__global__ void __launch_bounds__(THREADS)
    count_digits(const u8* classes, const float* probabilities, const Search* searches, unsigned* histograms,
                 const int pixels, const int run, const int class_count, const int shift) {
    __shared__ unsigned counts[GROUP * DIGITS];
    for (int bin = threadIdx.x; bin < GROUP * DIGITS; bin += THREADS) counts[bin] = 0;
    __syncthreads();
    const int first_class = blockIdx.y * GROUP, start = blockIdx.x * run, end = min(pixels, start + run);
    for (int pixel = start + threadIdx.x; pixel < end; pixel += THREADS) {
        const int index = classes[pixel];
        if (index < first_class || index >= min(class_count, first_class + GROUP)) continue;
        const unsigned bits = __float_as_uint(probabilities[pixel]) >> shift;
        if (bits / DIGITS == searches[index].prefix)
            atomicAdd(&counts[(index - first_class) * DIGITS + bits % DIGITS], 1u);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < GROUP * DIGITS; bin += THREADS) {
        if (counts[bin] != 0) atomicAdd(&histograms[first_class * DIGITS + bin], counts[bin]);
    }
}

struct Rule {
    double tau0, alpha, beta;
};

// A block to a class, and a thread to a digit. Clears the histogram for the next byte.
// With RUNNING, `thresholds` holds each class's last threshold less tau0, and is updated.
template <bool RUNNING, int GAMMA>
__global__ void __launch_bounds__(DIGITS)
    choose_digit(unsigned* histograms, Search* searches, float* thresholds, const Rule rule, const int shift) {
    __shared__ unsigned counts[DIGITS];
    const unsigned digit = threadIdx.x;
    Search search = searches[blockIdx.x];
    const double origin = RUNNING ? rule.tau0 : 0, tau = RUNNING ? origin + thresholds[blockIdx.x] : rule.tau0;
    counts[digit] = histograms[blockIdx.x * DIGITS + digit];
    histograms[blockIdx.x * DIGITS + digit] = 0;
    __syncthreads();

    unsigned all = 0, above = 0;
    for (unsigned other = 0; other < DIGITS; ++other) {
        all += counts[other];
        above += other > digit ? counts[other] : 0;
    }
    if (all == 0) {
        if (shift == 0 && digit == 0) thresholds[blockIdx.x] = tau - origin;
        return;
    }
    double share = rule.alpha;
    for (int power = 0; power < GAMMA; ++power) share *= tau;
    if (shift == 24) search.rank = min(static_cast<unsigned>(share * all), all - 1);
    if (search.rank < above || search.rank >= above + counts[digit]) return;
    search.prefix = search.prefix * DIGITS + digit;
    search.rank -= above;
    searches[blockIdx.x] = search;
    if (shift == 0)
        thresholds[blockIdx.x] = rule.beta * tau + (1 - rule.beta) * __uint_as_float(search.prefix) - origin;
}
