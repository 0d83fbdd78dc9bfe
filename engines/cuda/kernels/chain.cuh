// What the links of a generated chain call, and the kernel that runs a chain on its own.
//
// A chain is a struct with COLS, WIDTH and `operator()(row, col, head)`. It finishes WIDTH neighbours of one row of a
// matrix: from `head`, which the kernel that hosts it has computed, and from whatever else it loads, to its stores.
#pragma once
#include "resampling.cuh"

template <class Chain> __global__ void __launch_bounds__(THREADS) pointwise(const Chain chain, const int rows) {
    constexpr int ACROSS = Chain::COLS / Chain::WIDTH;
    const int index = thread_index();
    if (index < rows * ACROSS) chain(index / ACROSS, index % ACROSS * Chain::WIDTH, splat<Chain::WIDTH>(0.f));
}

// Φ(−|x|), and exp(−x²/2).
struct Normal {
    float tail, bell;
};

// Abramowitz and Stegun's 7.1.26, halved. It is good to 1e-7, and shares its one exponential with the gradient.
DEVICE Normal normal(float x) {
    const float t = rcp_approx(1.f + 0.3275911f * 0.70710678f * fabsf(x));
    const float bell = exp2_approx(-0.72134752f * x * x);
    const float higher = 0.7107068705f + t * (-0.7265760135f + t * 0.5307027145f);
    return {t * (0.127414796f + t * (-0.142248368f + t * higher)) * bell, bell};
}

template <int N> DEVICE Vec<N> gelu(Vec<N> x) {
    EACH(i, N) x[i] = fmaxf(x[i], 0.f) - fabsf(x[i]) * normal(x[i]).tail;
    return x;
}

template <int N> DEVICE Vec<N> gelu_grad(Vec<N> dy, const Vec<N>& x) {
    EACH(i, N) {
        const Normal at = normal(x[i]);
        dy[i] *= (x[i] < 0.f ? at.tail : 1.f - at.tail) + 0.39894228f * x[i] * at.bell;
    }
    return dy;
}

// A NaN stays one, so that it reaches the loss and is noticed.
template <int N> DEVICE Vec<N> relu(Vec<N> x) {
    EACH(i, N) x[i] = x[i] < 0.f ? 0.f : x[i];
    return x;
}

template <int N> DEVICE Vec<N> relu_grad(Vec<N> dy, const Vec<N>& x) {
    EACH(i, N) dy[i] = x[i] > 0.f ? dy[i] : 0.f;
    return dy;
}

template <int N> DEVICE Vec<N> power(Vec<N> x, float exponent) {
    EACH(i, N) x[i] = powf(x[i], exponent);
    return x;
}

template <int N> DEVICE Vec<N> exponential(Vec<N> x) {
    EACH(i, N) x[i] = expf(x[i]);
    return x;
}

template <int N> DEVICE Vec<N> logarithm(Vec<N> x) {
    EACH(i, N) x[i] = logf(x[i]);
    return x;
}

template <int N> DEVICE Vec<N> clamp(Vec<N> x, float least, float most) {
    EACH(i, N) x[i] = fminf(fmaxf(x[i], least), most);
    return x;
}

DEVICE unsigned stir(unsigned bits) { return (bits ^ bits >> 16) * 0x9e3779b1u; }

// The lots are those of `lot` in the graph's `op.rs`.
template <int N> DEVICE Vec<N> restore(Vec<N> weights, const Vec<N>& originals, int first, unsigned key, float chance) {
    EACH(i, N)
        if ((stir(stir(stir(first + i) ^ key) + key) >> 8) * (1.f / (1 << 24)) < chance) weights[i] = originals[i];
    return weights;
}

struct PerChannel {
    float red, green, blue;
    DEVICE float operator[](int channel) const { return channel == 0 ? red : channel == 1 ? green : blue; }
};

// The sum of `parts` matrices that lie `apart` elements from one another, in a fixed order.
template <int N> DEVICE Vec<N> sum_parts(const float* first, int parts, int apart) {
    Vec<N> sum = load<N>(first);
#pragma unroll 4
    for (int part = 1; part < parts; ++part) sum = sum + load<N>(first + part * apart);
    return sum;
}

template <int N, int COLS, class T> DEVICE Vec<N> resize_grad(const T* dy, const Resampling r, int row, int col) {
    const int column = row % r.across.from, line = row / r.across.from;
    const int left = r.across.first_reader(column), right = r.across.last_reader(column);
    Vec<N> sum = splat<N>(0.f);
    for (int y = r.down.first_reader(line), bottom = r.down.last_reader(line); y <= bottom; ++y) {
        const float share = r.down.tap(y).share_of(line);
#pragma unroll 4
        for (int x = left; x <= right; ++x) {
            sum = load<N>(dy + r.target(x, y) * COLS + col) * (share * r.across.tap(x).share_of(column)) + sum;
        }
    }
    return sum;
}

// Zeros, if `x` has no such row.
template <int N, int COLS, class T> DEVICE Vec<N> take_row(const T* x, int rows, int row, int col) {
    return row < 0 || row >= rows ? splat<N>(0.f) : load<N>(x + row * COLS + col);
}

// A convolution's window over a map, and the grid of its positions.
template <int SIDE, int STRIDE, int PADDING, int DILATION, int CHANNELS> struct Window {
    Size map, grid;

    // The pixel under one tap of one window. It is negative in the padding.
    DEVICE int pixel(int row, int tap) const {
        const int x = row % grid.width * STRIDE + tap % SIDE * DILATION - PADDING,
                  y = row / grid.width * STRIDE + tap / SIDE * DILATION - PADDING;
        return x < 0 || y < 0 || x >= map.width || y >= map.height ? -1 : y * map.width + x;
    }

    template <int N, class T> DEVICE Vec<N> patches(const T* pixels, int row, int col) const {
        const int at = pixel(row, col / CHANNELS);
        return at < 0 ? splat<N>(0.f) : load<N>(pixels + at * CHANNELS + col % CHANNELS);
    }

    template <int N, class T> DEVICE Vec<N> patches_grad(const T* dy, int row, int col) const {
        // Without dilation, every STRIDE-th tap of a line covers a pixel. With it, any of them may.
        constexpr int STEP = DILATION == 1 ? STRIDE : 1, OVERLAP = (SIDE + STEP - 1) / STEP;
        const int x = row % map.width + PADDING, y = row / map.width + PADDING;
        Vec<N> sum = splat<N>(0.f);
        EACH(up, OVERLAP)
            EACH(back, OVERLAP) {
                const int across = x % STEP + back * STEP, down = y % STEP + up * STEP;
                const int left = x - across * DILATION, top = y - down * DILATION;
                const int column = left / STRIDE, line = top / STRIDE;
                if (left >= 0 && top >= 0 && left % STRIDE == 0 && top % STRIDE == 0 && column < grid.width &&
                    line < grid.height && across < SIDE && down < SIDE) {
                    sum = sum +
                          load<N>(dy + (((line * grid.width + column) * SIDE + down) * SIDE + across) * CHANNELS + col);
                }
            }
        return sum;
    }

    // The largest value of a window, and the first tap that has it. A NaN wins, so that it is noticed.
    template <int N, class T> DEVICE Vec<N> best(const T* pixels, int row, int channel, Vec<N>& winner) const {
        Vec<N> most = splat<N>(0.f);
        winner = splat<N>(-1.f);
        EACH(tap, SIDE * SIDE) {
            const int at = pixel(row, tap);
            if (at < 0) continue;
            const Vec<N> value = load<N>(pixels + at * CHANNELS + channel);
            EACH(i, N)
                if (winner[i] < 0.f || value[i] > most[i] || value[i] != value[i]) most[i] = value[i], winner[i] = tap;
        }
        return most;
    }

    template <int N, class T> DEVICE Vec<N> max_pool(const T* pixels, int row, int col) const {
        Vec<N> winner;
        return best<N>(pixels, row, col, winner);
    }

    template <int N, class T, class Dy>
    DEVICE Vec<N> max_pool_grad(const T* pixels, const Dy* dy, int row, int col) const {
        Vec<N> winner, slope = load<N>(dy + row * CHANNELS + col % CHANNELS);
        best<N>(pixels, row, col % CHANNELS, winner);
        EACH(i, N) slope[i] = winner[i] == col / CHANNELS ? slope[i] : 0.f;
        return slope;
    }
};

struct Adam {
    // 1 − β₁, β₂, 1 − β₂ and ε.
    float fresh_mean, kept_variance, fresh_variance, epsilon;

    template <int N>
    DEVICE void
    step(const Vec<N>& gradient, const float* rates, Vec<N>& weights, Vec<N>& mean, Vec<N>& variance) const {
        mean = (gradient - mean) * fresh_mean + mean;
        variance = gradient * fresh_variance * gradient + variance * kept_variance;
        EACH(i, N) weights[i] -= rates[0] * (mean[i] / (sqrtf(variance[i]) * rates[1] + epsilon));
    }
};
