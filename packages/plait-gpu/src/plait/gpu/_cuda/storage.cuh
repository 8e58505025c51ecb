// Floats of 16 bits. They have no arithmetic, but become a float when read and round when written.

// The simulated card has its own pair of these, which are each one instruction of a real one.
#ifdef __CUDACC__
__device__ inline float from_half(unsigned short bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

__device__ inline unsigned short to_half(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

struct Float16 {
    unsigned short bits;

    __device__ void operator=(float x) { bits = to_half(x); }
    __device__ operator float() const { return from_half(bits); }
};

// The upper half of a float.
struct BFloat16 {
    unsigned short bits;

    // To the nearest, and a tie to the even one. Rounding a NaN could carry it into another value.
    __device__ void operator=(float x) {
        const unsigned whole = __float_as_uint(x);
        bits = x != x ? 0x7fc0 : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
    }

    __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};
