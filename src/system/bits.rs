//! Gathering and scattering the bits of a word, which each take one instruction beside AVX-512.

use fearless_simd::prelude::*;

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn pext(_avx512: Avx512, bits: u64, mask: u64) -> u64 {
        std::arch::x86_64::_pext_u64(bits, mask)
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn pdep(_avx512: Avx512, bits: u64, mask: u64) -> u64 {
        std::arch::x86_64::_pdep_u64(bits, mask)
    }
);

/// The places of a mask's set bits, each after its rank.
fn ranked(mask: u64) -> impl Iterator<Item = (usize, u32)> {
    (0..u64::BITS)
        .filter(move |place| mask >> place & 1 == 1)
        .enumerate()
}

/// The bits at the places of `mask`, moved together at the low end.
#[inline(always)]
pub fn extract_bits<S: Simd>(simd: S, bits: u64, mask: u64) -> u64 {
    match simd.level() {
        #[cfg(target_arch = "x86_64")]
        level if let Some(avx512) = level.as_avx512() => pext(avx512, bits, mask),
        _ => ranked(mask).fold(0, |all, (rank, place)| all | (bits >> place & 1) << rank),
    }
}

/// The lowest bits, spread over the places of `mask`.
#[inline(always)]
pub fn deposit_bits<S: Simd>(simd: S, bits: u64, mask: u64) -> u64 {
    match simd.level() {
        #[cfg(target_arch = "x86_64")]
        level if let Some(avx512) = level.as_avx512() => pdep(avx512, bits, mask),
        _ => ranked(mask).fold(0, |all, (rank, place)| all | (bits >> rank & 1) << place),
    }
}
