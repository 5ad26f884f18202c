#include "engine/ir/ops/signal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "engine/ir/shapes.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

struct Complex {
  double real = 0;
  double imaginary = 0;
};

/// A mixed-radix Cooley-Tukey transform of one length.
class Fourier {
 public:
  Fourier(std::int64_t length, bool inverse) : length_(length), factor_(inverse ? 1 / static_cast<double>(length) : 1) {
    require_memory(static_cast<std::size_t>(std::min<std::int64_t>(length, 1LL << 50)) * 4 * sizeof(Complex));
    for (std::int64_t k = 0; k < length; ++k) {
      const long double angle = 2 * std::numbers::pi_v<long double> * k / length;
      roots_.push_back(
          {static_cast<double>(std::cos(angle)), static_cast<double>((inverse ? 1 : -1) * std::sin(angle))});
    }
  }

  /// Writes the first `count` results and their scales, `stride` apart. `parts` is 1 to keep only the real part.
  void transform(const std::vector<Complex>& signal, std::int64_t count, std::int64_t parts, std::int64_t stride,
                 double* values, double* scales) const {
    std::vector<Complex> spectrum(length_);
    std::vector<Complex> scratch(length_);
    split(signal.data(), 1, spectrum.data(), scratch.data());
    double norm = 0;
    for (const Complex& x : signal) norm += x.real * x.real + x.imaginary * x.imaginary;
    norm = std::sqrt(norm);
    // Summing the terms one by one errs by sqrt(N), which no FFT exceeds. For other lengths than powers of two,
    // Bluestein's algorithm rounds phases as large as pi N.
    const auto n = static_cast<double>(length_);
    const double growth = std::sqrt(n / 6 + 4) + (std::has_single_bit(static_cast<std::uint64_t>(length_)) ? 0 : n);
    for (std::int64_t k = 0; k < count; ++k) {
      const Complex& y = spectrum[k];
      for (std::int64_t part = 0; part < parts; ++part) {
        values[k * stride + part] = factor_ * (part == 0 ? y.real : y.imaginary);
        scales[k * stride + part] = factor_ * growth * (norm + std::hypot(y.real, y.imaginary));
      }
    }
  }

 private:
  /// Transforms every `stride`th element of `from`.
  void split(const Complex* from, std::int64_t stride, Complex* to, Complex* scratch) const {
    const std::int64_t size = length_ / stride;
    if (size == 1) {
      *to = *from;
      return;
    }
    std::int64_t radix = 2;
    while (size % radix != 0) ++radix;
    const std::int64_t part = size / radix;
    for (std::int64_t r = 0; r < radix; ++r) split(from + r * stride, stride * radix, scratch + r * part, to);
    for (std::int64_t k = 0; k < size; ++k) {
      const Complex* x = scratch + k % part;
      Complex sum;
      for (std::int64_t r = 0, turn = 0; r < radix; ++r, x += part) {
        const Complex& root = roots_[turn * stride];
        sum.real += x->real * root.real - x->imaginary * root.imaginary;
        sum.imaginary += x->real * root.imaginary + x->imaginary * root.real;
        turn += turn + k < size ? k : k - size;
      }
      to[k] = sum;
    }
  }

  std::int64_t length_;
  double factor_;
  std::vector<Complex> roots_;
};

void dft(const op::Dft& op, Call& call) {
  const Shape& shape = call.shape(0);
  const std::int64_t axis = op::Dft::axis(call);
  const std::int64_t length = op.length(call);
  const std::int64_t inner = extent_of(shape, axis + 1, call.rank(0) - 1);
  const std::int64_t count = call.output_shape()[axis];
  const std::int64_t parts = call.output_shape().back();
  const bool mirrored = op.inverse && op.onesided;
  const auto x = call.reals(0);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  const Fourier fourier(length, op.inverse);
  parallel_for(extent_of(shape, 0, axis) * inner, 4096 / length + 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t line = begin; line < end; ++line) {
      std::vector<Complex> signal(length);
      for (std::int64_t n = 0; n < std::min(shape[axis], mirrored ? length / 2 + 1 : length); ++n) {
        const double* element = &x[((line / inner * shape[axis] + n) * inner + line % inner) * shape.back()];
        signal[n] = {element[0], shape.back() == 2 ? element[1] : 0};
        if (mirrored && n > 0) signal[length - n] = {signal[n].real, -signal[n].imaginary};
      }
      const std::int64_t first = (line / inner * count * inner + line % inner) * parts;
      fourier.transform(signal, count, parts, inner * parts, &y[first], &scales[first]);
    }
  });
}

void stft(const op::Stft& /*op*/, Call& call) {
  const std::int64_t length = op::Stft::frame_length(call);
  const std::int64_t step = call.integer(1);
  const std::int64_t samples = call.shape(0)[1];
  const std::int64_t parts = call.rank(0) == 3 ? call.shape(0)[2] : 1;
  const std::int64_t frames = call.output_shape()[1];
  const std::int64_t bins = call.output_shape()[2];
  const auto x = call.reals(0);
  const auto window = call.has(2) ? call.reals(2) : std::span<const double>();
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  const Fourier fourier(length, false);
  parallel_for(call.shape(0)[0] * frames, 4096 / length + 1, [&](std::int64_t begin, std::int64_t end) {
    std::vector<Complex> signal(length);
    for (std::int64_t frame = begin; frame < end; ++frame) {
      for (std::int64_t n = 0; n < length; ++n) {
        const double* element = &x[(frame / frames * samples + frame % frames * step + n) * parts];
        const double weight = window.empty() ? 1 : window[n];
        signal[n] = {weight * element[0], parts == 2 ? weight * element[1] : 0};
      }
      fourier.transform(signal, bins, 2, 2, &y[frame * bins * 2], &scales[frame * bins * 2]);
    }
  });
}

void cosine_window(const op::CosineWindow& op, Call& call) {
  const std::span<double> y = call.real_output();
  const auto period = static_cast<double>(std::ssize(y) - (op.periodic ? 0 : 1));
  for (std::size_t n = 0; n < y.size(); ++n) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(n) / period;
    y[n] = op.coefficients[0] + op.coefficients[1] * std::cos(angle) + op.coefficients[2] * std::cos(2 * angle);
  }
  // The operator's function body works in float32 whatever the output type, on angles of up to 2 pi.
  if (is_real(op.dtype)) call.budget() = {.floor = 2 * 0x1p-24 / unit_of(op.dtype)};
}

void mel_weight_matrix(const op::MelWeightMatrix& /*op*/, Call& call) {
  const std::int64_t rows = call.output_shape()[0];
  const std::int64_t bins = call.output_shape()[1];
  const auto mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double lowest = mel(call.real(3));
  const double step = (mel(call.real(4)) - lowest) / static_cast<double>(bins + 2);
  const auto edge = [&](std::int64_t i) {
    const double hertz = 700 * (std::pow(10, (lowest + step * static_cast<double>(i)) / 2595) - 1);
    // An edge that lies on a bin in exact arithmetic must not fall below it on its way through the logarithm.
    const double row = std::floor((call.real(1) + 1) * hertz / call.real(2) + 1e-9);
    require(row >= 0 && row < static_cast<double>(rows), "{} Hz lies outside the spectrum", hertz);
    return static_cast<std::int64_t>(row);
  };
  const std::span<double> y = call.real_output();
  for (std::int64_t bin = 0; bin < bins; ++bin) {
    const std::int64_t left = edge(bin);
    const std::int64_t centre = edge(bin + 1);
    const std::int64_t right = edge(bin + 2);
    for (std::int64_t row = left; row < centre; ++row)
      y[row * bins + bin] = static_cast<double>(row - left) / static_cast<double>(centre - left);
    y[centre * bins + bin] = 1;
    for (std::int64_t row = centre; row < right; ++row)
      y[row * bins + bin] = static_cast<double>(right - row) / static_cast<double>(right - centre);
  }
}

const Kernels kKernels{kernel(dft), kernel(stft), kernel(cosine_window), kernel(mel_weight_matrix)};

}  // namespace
}  // namespace nodediff::cpu
