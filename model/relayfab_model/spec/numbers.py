"""Number formats: BF16 on the wire and FP32 in a sum, both as IEEE 754 has them."""

FP32_INFINITY = 0x7F80_0000
FP32_NAN = 0x7FC0_0000
BF16_INFINITY = 0x7F80
BF16_NAN = 0x7FC0


def canonical_bf16(bits: int) -> int:
    """Every NaN becomes the one positive quiet NaN, so that no result depends on a payload."""
    return BF16_NAN if bits & 0x7FFF > BF16_INFINITY else bits


def canonical_fp32(bits: int) -> int:
    return FP32_NAN if bits & 0x7FFF_FFFF > FP32_INFINITY else bits


def round_to_bf16(fp32_bits: int) -> int:
    """Round to nearest, ties to even."""
    if fp32_bits & 0x7FFF_FFFF > FP32_INFINITY:
        return BF16_NAN
    return (fp32_bits + 0x7FFF + (fp32_bits >> 16 & 1)) >> 16
