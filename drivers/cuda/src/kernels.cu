// edgerun's CUDA kernels. Each thread computes one output, or one row of a softmax, just as the reference kernel does.
//
// All memory is one block. A kernel gets the block and the offset of its job there: a `Job`, followed by the parameters that
// `image.rs` appends. The structs below mirror those of edgerun-kernels, word for word.

typedef unsigned char u8;
typedef unsigned u32;
typedef long long i64;

struct Job { u32 threads, flip, output, reads[4]; };
struct Multiplier { int mantissa, exponent; };
struct Range { int zero_point, lowest, highest; };
struct Axis { u32 input, output, size, stride, dilation, padding; };
struct Window { u32 batches; Axis rows, columns; };
struct Walk { u32 start[2], sizes[6]; int strides[6][2]; };

// The first word of the block is set when data has no result.
#define BAD_DATA (*(int *)memory = 1)
#define AT(type, offset) ((type *)(memory + (offset)))
#define KERNEL(name, Parameters) \
    __device__ static void name##_one(u8 *memory, const Job &job, const Parameters &p, u32 at); \
    extern "C" __global__ void name(u8 *memory, u32 offset) { \
        const Job &job = *AT(Job, offset); \
        u32 at = blockIdx.x * blockDim.x + threadIdx.x; \
        if (at < job.threads) name##_one(memory, job, *AT(Parameters, offset + sizeof(Job)), at); \
    } \
    __device__ static void name##_one(u8 *memory, const Job &job, const Parameters &p, u32 at)

__device__ static i64 clamp(i64 value, i64 lowest, i64 highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

// `flip` is 128 for uint8, and 0 for int8.
__device__ static int decode(const u8 *memory, const Job &job, int operand, u32 position) {
    return (signed char)(memory[job.reads[operand] + position] ^ job.flip) + (int)job.flip;
}

__device__ static u8 store(i64 steps, Range range) { return (u8)clamp(steps + range.zero_point, range.lowest, range.highest); }

__device__ static i64 high_product(i64 a, i64 b) { return (a * b + (1 << 30)) >> 31; }

__device__ static i64 round_shift(i64 value, int shift) {
    i64 magnitude = ((value < 0 ? -value : value) + (1ll << shift >> 1)) >> shift;
    return value < 0 ? -magnitude : magnitude;
}

__device__ static i64 rescale(u32 value, Multiplier by) {
    int left = by.exponent > 0 ? by.exponent : 0;
    int limit = 0x7fffffff >> left;
    int clamped = (int)value > limit ? limit : (int)value < ~limit ? ~limit : (int)value;
    return round_shift(high_product((int)((u32)clamped << left), by.mantissa), left - by.exponent);
}

// Where step `at` of a walk is on one side.
__device__ static u32 position(const Walk &walk, int side, u32 at) {
    u32 found = walk.start[side];
    for (int axis = 0; at > 0; at /= walk.sizes[axis++]) found += at % walk.sizes[axis] * (u32)walk.strides[axis][side];
    return found;
}

// The input position of one tap of an output along an axis, or -1 in the padding.
__device__ static i64 source(const Axis &axis, u32 output, u32 tap) {
    i64 found = (i64)output * axis.stride + (i64)tap * axis.dilation - axis.padding;
    return found < axis.input && found >= 0 ? found : -1;
}

struct Pixel { u32 batch, row, column; };

__device__ static Pixel pixel_at(u32 number, u32 rows, u32 columns) {
    return {number / columns / rows, number / columns % rows, number % columns};
}

// The input pixel under a tap, or -1.
__device__ static i64 under(const Window &window, Pixel pixel, u32 down, u32 across) {
    i64 row = source(window.rows, pixel.row, down), column = source(window.columns, pixel.column, across);
    return row < 0 || column < 0 ? -1 : ((i64)pixel.batch * window.rows.input + row) * window.columns.input + column;
}

// Weights are words of four: by tap, by word of the input channels, and by output channel. Or, at a depth of one, bytes.
struct Product { Window window; u32 inputs, outputs, groups; int padding, weight_zero; Range output; u32 is_real; };

KERNEL(product, Product) {
    u32 channel = at % p.outputs, depth = p.inputs / p.groups, first = channel / (p.outputs / p.groups) * depth;
    Pixel pixel = pixel_at(at / p.outputs, p.window.rows.output, p.window.columns.output);
    const u32 flips = job.flip * 0x01010101u, blank = (u8)p.padding * 0x01010101u;
    int products = 0, values = 0;
    u32 weight = channel;
    for (u32 down = 0; down < p.window.rows.size; down++) {
        for (u32 across = 0; across < p.window.columns.size; across++) {
            i64 input = under(p.window, pixel, down, across);
            u32 from = job.reads[0] + (u32)input * p.inputs + first;
            for (u32 done = 0; done < depth; done += 4, weight += p.outputs) {
                u32 count = depth - done < 4 ? depth - done : 4, word = blank;
                if (input >= 0 && count == 4 && from % 4 == 0) {
                    word = *AT(u32, from + done) ^ flips;
                } else if (input >= 0) {
                    word = flips;
                    for (u32 lane = 0; lane < count; lane++) word ^= (u32)memory[from + done + lane] << 8 * lane;
                }
                int weights = depth == 1 ? AT(u8, job.reads[1])[weight] : AT(int, job.reads[1])[weight];
                products = __dp4a((int)word, weights, products);
                if (p.weight_zero != 0) values = __dp4a((int)word, 0x01010101 >> 8 * (4 - count), values);
            }
        }
    }
    u32 sum = AT(u32, job.reads[2])[channel] + (u32)products - (u32)p.weight_zero * (u32)values;
    i64 steps = p.is_real ? (i64)fmin(fmax(round(__dmul_rn((int)sum, AT(double, job.reads[3])[channel])), -1e6), 1e6)
                          : rescale(sum, AT(Multiplier, job.reads[3])[channel]);
    memory[job.output + at] = store(steps, p.output);
}

struct FloatDense { u32 depth, channels, biases; float lowest, highest; };

KERNEL(float_dense, FloatDense) {
    u32 channel = at % p.channels;
    const float *values = AT(float, job.reads[0]) + at / p.channels * p.depth, *weights = AT(float, job.reads[1]) + channel * p.depth;
    float sum = 0;
    for (u32 k = 0; k < p.depth; k++) sum = __fadd_rn(sum, __fmul_rn(values[k], weights[k]));
    sum = __fadd_rn(sum, p.biases ? AT(float, job.reads[2])[channel] : 0.0f);
    AT(float, job.output)[at] = sum < p.lowest ? p.lowest : sum > p.highest ? p.highest : sum;
}

struct Add { Walk walk; int zero_points[2]; Multiplier multipliers[2]; u32 headroom; int sign; Multiplier last; Range output; };

KERNEL(add, Add) {
    i64 terms[2];
    for (int side = 0; side < 2; side++) {
        u32 value = decode(memory, job, side, position(p.walk, side, at)) - p.zero_points[side];
        terms[side] = rescale(value << p.headroom, p.multipliers[side]);
    }
    memory[job.output + at] = store(rescale((u32)(terms[0] + p.sign * terms[1]), p.last), p.output);
}

struct Mul { Walk walk; int zero_points[2]; Multiplier multiplier; Range output; };

KERNEL(mul, Mul) {
    int both = 1;
    for (int side = 0; side < 2; side++) both *= decode(memory, job, side, position(p.walk, side, at)) - p.zero_points[side];
    memory[job.output + at] = store(rescale(both, p.multiplier), p.output);
}

// The functions are, in order: add, subtract, multiply, and divide rounding down.
struct Integers { Walk walk; u32 function; int lowest, highest; };

KERNEL(integers, Integers) {
    i64 a = AT(int, job.reads[0])[position(p.walk, 0, at)], b = AT(int, job.reads[1])[position(p.walk, 1, at)];
    i64 result = p.function == 0 ? a + b : p.function == 1 ? a - b : a * b;
    if (p.function == 3 && b == 0) BAD_DATA;
    if (p.function == 3 && b != 0) result = a / b - (a % b != 0 && (a < 0) != (b < 0));
    AT(int, job.output)[at] = (int)clamp((int)result, p.lowest, p.highest);
}

struct Pool { Window window; u32 channels; Range output; u32 is_average; };

KERNEL(pool, Pool) {
    Pixel pixel = pixel_at(at / p.channels, p.window.rows.output, p.window.columns.output);
    i64 sum = 0, count = 0, largest = -128;
    for (u32 down = 0; down < p.window.rows.size; down++) {
        for (u32 across = 0; across < p.window.columns.size; across++) {
            i64 input = under(p.window, pixel, down, across);
            if (input < 0) continue;
            int value = decode(memory, job, 0, (u32)input * p.channels + at % p.channels);
            sum += value, count++, largest = value > largest ? value : largest;
        }
    }
    i64 mean = count == 0 ? 0 : (sum + (sum < 0 ? -count / 2 : count / 2)) / count;
    memory[job.output + at] = store(p.is_average ? mean : largest, p.output);
}

__device__ static i64 saturate(i64 value) { return clamp(value, -2147483648ll, 2147483647); }

// The second operand has the exponential of each distance below a row's largest value.
KERNEL(softmax, u32) {
    const u32 depth = p, first = at * depth;
    int largest = -128;
    for (u32 k = 0; k < depth; k++) largest = max(largest, decode(memory, job, 0, first + k));
    unsigned long long sum = 0;
    for (u32 k = 0; k < depth; k++) sum += round_shift(AT(int, job.reads[1])[largest - decode(memory, job, 0, first + k)], 12);
    int zeros = __clzll((i64)sum);
    i64 half = ((i64)(sum << zeros >> 32 & 0x7fffffff) + (1ll << 31)) >> 1;
    i64 estimate = 1515870810 + high_product(half, -1010580540);
    for (int step = 0; step < 3; step++) estimate += saturate(4 * high_product(estimate, (1 << 29) - high_product(half, estimate)));
    const int lowest = (int)job.flip - 128;
    for (u32 k = 0; k < depth; k++) {
        i64 share = high_product(saturate(2 * estimate), AT(int, job.reads[1])[largest - decode(memory, job, 0, first + k)]);
        memory[job.output + first + k] = store(round_shift(share, 67 - zeros), {lowest, lowest, lowest + 255});
    }
}

// The second and third operands have an entry for each output row and column. Weights are float32 for uint8.
struct Resize { u32 heights[2], widths[2], channels; };
struct Between { u32 positions[2]; union { int fixed[2]; float real[2]; }; };

KERNEL(bilinear, Resize) {
    Pixel pixel = pixel_at(at / p.channels, p.heights[1], p.widths[1]);
    const Between &y = AT(Between, job.reads[1])[pixel.row], &x = AT(Between, job.reads[2])[pixel.column];
    i64 fixed = 0;
    float real = 0;
    for (int corner = 0; corner < 4; corner++) {
        u32 input = (pixel.batch * p.heights[0] + y.positions[corner % 2]) * p.widths[0] + x.positions[corner / 2];
        int value = decode(memory, job, 0, input * p.channels + at % p.channels);
        // These intrinsics are never fused.
        if (job.flip) real = __fadd_rn(real, __fmul_rn(__fmul_rn((float)value, y.real[corner % 2]), x.real[corner / 2]));
        else fixed += (i64)value * y.fixed[corner % 2] * x.fixed[corner / 2];
    }
    memory[job.output + at] = (u8)(job.flip ? clamp((i64)__fadd_rn(real, 0.5f), 0, 255) : clamp(round_shift(fixed, 20), -128, 127));
}

// Here the entries are positions, and a channel is a byte.
KERNEL(nearest, Resize) {
    Pixel pixel = pixel_at(at / p.channels, p.heights[1], p.widths[1]);
    u32 input = (pixel.batch * p.heights[0] + AT(u32, job.reads[1])[pixel.row]) * p.widths[0] + AT(u32, job.reads[2])[pixel.column];
    memory[job.output + at] = memory[job.reads[0] + input * p.channels + at % p.channels];
}

struct Sum { Walk kept, reduced; int zero_point; Multiplier multiplier; Range output; u32 count; };

KERNEL(sum, Sum) {
    u32 origin = position(p.kept, 0, at), total = 0;
    for (u32 k = 0; k < p.count; k++) total += decode(memory, job, 0, origin + position(p.reduced, 0, k)) - p.zero_point;
    memory[job.output + at] = store(rescale(total, p.multiplier), p.output);
}

struct ArgMax { u32 length, inner, width; };

KERNEL(arg_max, ArgMax) {
    u32 first = at / p.inner * p.length * p.inner + at % p.inner, best = 0;
    for (u32 k = 1; k < p.length; k++) {
        if (decode(memory, job, 0, first + k * p.inner) > decode(memory, job, 0, first + best * p.inner)) best = k;
    }
    if (p.width == 8) AT(i64, job.output)[at] = best;
    else AT(u32, job.output)[at] = best;
}

KERNEL(lookup, u32) { memory[job.output + at] = memory[job.reads[1] + memory[job.reads[0] + at]]; }

struct Copy { Walk walk; u32 width; };

KERNEL(copy, Copy) {
    u32 from = job.reads[0] + position(p.walk, 0, at) * p.width, to = job.output + position(p.walk, 1, at) * p.width;
    for (u32 k = 0; k < p.width; k++) memory[to + k] = memory[from + k];
}

struct Fill { u8 value[8]; u32 width; };

KERNEL(fill, Fill) { memory[job.output + at] = p.value[at % p.width]; }

struct Gather { u32 outer, count, rank, axes[6], slice; };

KERNEL(gather, Gather) {
    u32 number = at / p.slice, found = number / p.count, pick = found / p.outer * p.count + number % p.count;
    for (u32 axis = 0; axis < p.rank; axis++) {
        u32 index = AT(u32, job.reads[1])[pick * p.rank + axis];
        if (index >= p.axes[axis]) BAD_DATA, index = 0;
        found = found * p.axes[axis] + index;
    }
    memory[job.output + at] = memory[job.reads[0] + found * p.slice + at % p.slice];
}
