// Kernels that read memory which may never have been written, for the sanitizer. Tests find a line by the comment
// that ends it.
#include <hip/hip_runtime.h>

#define KERNEL extern "C" __global__ void

KERNEL branch_on(unsigned *out, const unsigned *in) {
  if (in[threadIdx.x] > 7) out[threadIdx.x] = 1;  // branch_on
}

// As a tiled kernel does at a matrix's edge, it stages and computes a whole tile, and keeps the first `kept` results.
KERNEL edge_tile(unsigned *out, const unsigned *in, unsigned kept) {
  __shared__ unsigned tile[64];
  tile[63 - threadIdx.x] = in[63 - threadIdx.x];  // edge_tile
  __syncthreads();
  unsigned result = max(tile[threadIdx.x] * 3, 1u);
  asm volatile("" : "+v"(result));
  if (threadIdx.x < kept) out[threadIdx.x] = result;
}

KERNEL through_private(unsigned *out, const unsigned *in, unsigned chosen) {
  volatile unsigned values[4];
  for (unsigned i = 0; i < 4; i++) values[i] = in[4 * threadIdx.x + i];  // through_private
  out[threadIdx.x] = values[chosen];
}

KERNEL shuffled_sum(unsigned *out, const unsigned *in) {
  unsigned sum = in[threadIdx.x];  // shuffled_sum
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down(sum, distance, 32);
  if (threadIdx.x == 0) *out = sum;
}

KERNEL read_lds(unsigned *out, unsigned offset) {
  extern __shared__ unsigned dynamic[];
  *out = dynamic[offset / 4];  // read_lds
}

struct alignas(8) Padded {
  unsigned char small;
  unsigned large;
};

KERNEL set_fields(Padded *out) {
  *(volatile unsigned char *)&out[threadIdx.x].small = 1;
  *(volatile unsigned *)&out[threadIdx.x].large = 2;
}

KERNEL copy_structures(Padded *out, const Padded *in) { out[threadIdx.x] = in[threadIdx.x]; }

KERNEL fresh_block(unsigned *out) {
  auto *block = (volatile unsigned *)malloc(8);  // fresh_block malloc
  block[0] = 1;
  *out = block[0];
  *out += block[1];  // fresh_block
  free((void *)block);
}

// The second half of a split sum: it loads a whole tile of the workspace, and keeps the first `kept` results.
KERNEL fix_up(unsigned *out, const unsigned *workspace, unsigned kept) {
  unsigned result = workspace[threadIdx.x] + 1;
  asm volatile("" : "+v"(result));
  if (threadIdx.x < kept) out[threadIdx.x] = result;
}

// Stores a whole tile of LDS, of which it wrote only the first `rows`.
KERNEL partial_tile(unsigned *workspace, unsigned rows) {
  __shared__ volatile unsigned tile[64];
  if (threadIdx.x < rows) tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  workspace[threadIdx.x] = tile[threadIdx.x] * 3;  // partial_tile
}

KERNEL swizzled(unsigned *out, const unsigned *in) {
  out[threadIdx.x] = __builtin_amdgcn_ds_swizzle(in[threadIdx.x], 0x041f);
}
