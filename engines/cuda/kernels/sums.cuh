// Sums down columns and along rows. No float is added atomically, so timing changes no bit.
#pragma once
#include "numbers.cuh"

// The plainest term of `column_sums`.
template <int COLS, int WIDTH, class X> struct Element {
    static constexpr int SUMS = 1;
    const X* x;

    DEVICE void add(Vec<WIDTH> (&sums)[SUMS], int row, int col) const {
        sums[0] = sums[0] + load<WIDTH>(x + row * COLS + col);
    }
};

// Block (x, y) takes ACROSS vectors of columns down run y of `run` rows, and writes part y: a SUMS×COLS matrix.
template <int COLS, int WIDTH, int ACROSS, int WARPS, class Term>
__global__ void __launch_bounds__(WARPS* WARP)
    column_sums(const Term term, float* parts, const int rows, const int run) {
    constexpr int SUMS = Term::SUMS, SPAN = ACROSS * WIDTH, DOWN = WARPS * WARP / ACROSS;
    __shared__ float of_warp[WARPS][SUMS][SPAN];
    const int thread = threadIdx.x, first_col = blockIdx.x * SPAN, offset = thread % ACROSS * WIDTH;
    const int first_row = blockIdx.y * run, end = min(rows, first_row + run);

    Vec<WIDTH> sums[SUMS];
    EACH(sum, SUMS) sums[sum] = splat<WIDTH>(0.f);
    if (first_col + offset < COLS) {
#pragma unroll(SUMS == 1 ? 8 : 1)
        for (int row = first_row + thread / ACROSS; row < end; row += DOWN) term.add(sums, row, first_col + offset);
    }
    EACH(sum, SUMS)
        EACH(i, WIDTH) {
            float value = sums[sum][i];
#pragma unroll
            for (int apart = ACROSS; apart < WARP; apart *= 2) value += __shfl_xor_sync(ALL_LANES, value, apart);
            if (thread % WARP < ACROSS) of_warp[thread / WARP][sum][offset + i] = value;
        }
    __syncthreads();
    for (int index = thread; index < SUMS * SPAN; index += WARPS * WARP) {
        const int sum = index / SPAN, col = index % SPAN;
        float value = 0.f;
        EACH(warp, WARPS) value += of_warp[warp][sum][col];
        if (first_col + col < COLS) parts[(blockIdx.y * SUMS + sum) * COLS + first_col + col] = value;
    }
}

// A warp to a row.
template <class X>
__global__ void __launch_bounds__(THREADS) row_sums(const X* x, float* sums, const int rows, const int cols) {
    const int row = thread_index() / WARP, lane = threadIdx.x % WARP;
    float sum = 0.f;
    for (int col = lane; row < rows && col < cols; col += WARP) sum += widen(x[row * cols + col]);
    sum = group_sum<WARP>(sum);
    if (row < rows && lane == 0) sums[row] = sum;
}

template <class X>
__global__ void __launch_bounds__(THREADS) row_maxima(const X* x, float* maxima, const int rows, const int cols) {
    const int row = thread_index() / WARP, lane = threadIdx.x % WARP;
    float highest = -3e38f;
    for (int col = lane; row < rows && col < cols; col += WARP) highest = fmaxf(highest, widen(x[row * cols + col]));
    for (int apart = WARP / 2; apart > 0; apart /= 2)
        highest = fmaxf(highest, __shfl_xor_sync(ALL_LANES, highest, apart));
    if (row < rows && lane == 0) maxima[row] = highest;
}
