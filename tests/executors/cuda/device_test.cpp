// Each test runs on the host build, and on a GPU where there is one.

#include <gtest/gtest.h>
#include <sanitizer/asan_interface.h>

#include <cmath>
#include <limits>

#include "driver/candidates/registry.h"
#include "engine/ir/elements.h"
#include "engine/judge/compare.h"
#include "engine/judge/screen.h"
#include "engine/support/random.h"
#include "executors/cuda/executor.h"

namespace nodediff::cuda {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Fake final : public Library {
 public:
  explicit Fake(std::function<void(Call&)> work) : work_(std::move(work)) {}
  std::string version() const override { return "fake"; }
  bool run(const Op& /*op*/, Call& call) override {
    work_(call);
    return true;
  }

 private:
  std::function<void(Call&)> work_;
};

class OnDevice : public testing::TestWithParam<const char*> {
 protected:
  static std::shared_ptr<const Runtime> make_runtime() {
    return dynamic_cast<DeviceExecutor&>(*make_executor(Spec::parse(GetParam()))).runtime();
  }

  void SetUp() override {
    try {
      runtime = make_runtime();
    } catch (const Unsupported& reason) {
      GTEST_SKIP() << reason.what();
    }
  }

  /// Runs a node named 'negate' on 100 elements, with `work` in place of its kernel.
  Result<Outputs> run(DType dtype, const std::function<void(Call&)>& work) const {
    Graph graph;
    graph.edges = {{.name = "x", .readers = {0}}, {.name = "y", .producer = 0}};
    graph.nodes = {
        {.name = "negate", .op_type = "Neg", .op = op::Unary{op::Unary::Kind::Neg}, .inputs = {0}, .outputs = {1}}};
    const Window window{.graph = &graph, .nodes = {0}, .inputs = {0}, .outputs = {1}};
    DeviceExecutor executor(runtime, false, std::make_unique<Fake>(work));
    return execute(executor, window, Values{Tensor::zeros(dtype, {10, 10})}, {});
  }

  /// The texts of all events of one kind, a line each.
  std::string events(Event::Kind kind, DType dtype, const std::function<void(Call&)>& work) const {
    const Result<Outputs> outputs = run(dtype, work);
    if (!outputs) return outputs.failure().message;
    std::string texts;
    for (const Event& event : outputs->events) texts += event.kind == kind && event.node == 0 ? event.text + "\n" : "";
    return texts;
  }

  void expect_as_on_host(const Tensor& actual, const Target& target) const {
    expect_same(runtime->screen(runtime->upload(actual), target), screen_on_host(actual, target));
  }

  static void expect_same(const Screening& device, const Screening& host) {
    EXPECT_EQ(device.suspect_count, host.suspect_count);
    EXPECT_EQ(device.worst.index, host.worst.index);
    EXPECT_EQ(device.worst.actual, host.worst.actual);
    EXPECT_EQ(device.farthest.index, host.farthest.index);
    EXPECT_EQ(device.farthest.actual, host.farthest.actual);
    EXPECT_EQ(device.max_rel, host.max_rel);
    EXPECT_EQ(device.largest_magnitude, host.largest_magnitude);
    EXPECT_EQ(device.all_zero, host.all_zero);
    ASSERT_EQ(device.suspects.size(), host.suspects.size());
    for (std::size_t i = 0; i < host.suspects.size() && host.suspect_count <= Screening::kMostSuspects; ++i) {
      ASSERT_EQ(device.suspects[i].index, host.suspects[i].index);
      ASSERT_TRUE(device.suspects[i].actual == host.suspects[i].actual || std::isnan(host.suspects[i].actual));
    }
  }

  std::shared_ptr<const Runtime> runtime;
};

/// Sets elements [begin, end) of the output, wherever they lie.
void write(Call& call, Index begin, Index end, std::uint8_t byte = 0) {
  const Ref y = call.output();
  ASAN_UNPOISON_MEMORY_REGION((y + begin).data, (end - begin) * y.width);
  call.backend().fill((y + begin).data, byte, (end - begin) * y.width);
}

Tensor generate(DType dtype, Index count, const std::function<double(Index)>& element) {
  std::vector<double> values(count);
  for (Index i = 0; i < count; ++i) values[i] = element(i);
  return Tensor::of_reals(dtype, {count}, values);
}

TEST_P(OnDevice, ReportsElementsThatWereNeverWritten) {
  for (const DType dtype : {DType::Float32, DType::Float16, DType::Int8, DType::Int64}) {
    EXPECT_EQ(events(Event::Kind::Unwritten, dtype, [](Call& call) { write(call, 0, 97); }),
              "never wrote 3 elements of output 0 (" + std::string(name_of(dtype)) + "[10,10]), from [9,7] on\n");
  }
}

TEST_P(OnDevice, AcceptsResultsThatEqualThePoison) {
  for (const std::uint8_t byte : {kPoison, kOtherPoison}) {
    EXPECT_EQ(events(Event::Kind::Unwritten, DType::Int8, [&](Call& call) { write(call, 0, 100, byte); }), "");
  }
}

TEST_P(OnDevice, ReportsWritesOnEitherSideOfAnOutput) {
  const auto overruns = [&](Index begin, Index end) {
    return events(Event::Kind::OutOfBounds, DType::Float32, [&](Call& call) { write(call, begin, end); });
  };
  EXPECT_EQ(overruns(0, 100), "");
  EXPECT_EQ(overruns(0, 101), "wrote 4 bytes past the end of output 0 (float32[10,10])\n");
  EXPECT_EQ(overruns(-2, 100), "wrote 8 bytes before the start of output 0 (float32[10,10])\n");
}

TEST_P(OnDevice, ReportsAFaultAsACrashOfItsNode) {
  const Result<Outputs> outputs = run(DType::Float32, [](Call&) { throw DeviceFault("an illegal address"); });
  ASSERT_FALSE(outputs);
  EXPECT_EQ(outputs.failure().kind, Failure::Kind::Crash);
  EXPECT_EQ(outputs.failure().message, "node 'negate' (Neg): an illegal address");
}

TEST_P(OnDevice, BlamesAnIllegalAddressOnItsNodeAndOnNoLaterOne) {
  if (runtime->backend().device().kind == Device::Kind::Host) GTEST_SKIP() << "the host would crash instead";
  const auto fault = [&] {
    const Result<Outputs> first = run(
        DType::Float32, [](Call& call) { call.launch(1, Copy{call.input(0), call.output() + (Index{1} << 50), {}}); });
    const Result<Outputs> later = run(DType::Float32, [](Call& call) { write(call, 0, 100); });
    std::fprintf(stderr, "%s\n", first ? "no failure" : first.failure().message.c_str());
    std::_Exit(!first && first.failure().kind == Failure::Kind::Crash && !later &&
                       later.failure().kind == Failure::Kind::Unsupported
                   ? 0
                   : 1);
  };
  // In a process of its own, since CUDA does not recover.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(fault(), testing::ExitedWithCode(0), "node 'negate'");
}

TEST_P(OnDevice, FailsANodeWhoseIndexIsOutOfRange) {
  const Tensor data = Tensor::zeros(DType::Float32, {3});
  for (const Op& op : {Op(op::Gather{}), Op(op::GatherElements{}), Op(op::GatherND{}), Op(op::ScatterElements{})}) {
    Graph graph;
    graph.edges.resize(4);
    graph.nodes = {{.name = "pick", .op_type = "Pick", .op = op, .inputs = {0, 1, 2}, .outputs = {3}}};
    const Window window{.graph = &graph, .nodes = {0}, .inputs = {0, 1, 2}, .outputs = {3}};
    DeviceExecutor executor(runtime, false);
    const auto outcome = [&](Index index) {
      const Values inputs{data, Tensor::of_integers(DType::Int64, {1}, {index}), Tensor::zeros(DType::Float32, {1})};
      const Result<Outputs> outputs = execute(executor, window, inputs, {});
      return outputs ? "" : outputs.failure().message;
    };
    for (const Index index : {-3, 2}) EXPECT_EQ(outcome(index), "");
    for (const Index index : {Index{-4}, Index{3}, Index{1} << 62}) {
      EXPECT_EQ(outcome(index), "node 'pick' (Pick): an index is out of range for float32[3]");
    }
  }
}

TEST_P(OnDevice, ReusesFreedMemoryAndPoisonsItAgain) {
  const std::byte* first = runtime->upload(Tensor::zeros(DType::Int32, {1000})).bytes();
  const Tensor second = runtime->allocate(DType::Int32, {1000});
  EXPECT_EQ(second.bytes(), first);
  EXPECT_EQ(second.to_integers(), std::vector<std::int64_t>(1000, -1));
}

TEST_P(OnDevice, CopiesTensorsLargerThanThePinnedBuffersAndKeepsThemAfterTheExecutor) {
  const Tensor host(DType::UInt64, {2'500'000});
  for (Index i = 0; i < host.size(); ++i) host.span<std::uint64_t>()[i] = mix(1, i);
  const Tensor device = make_runtime()->upload(host);
  EXPECT_EQ(std::memcmp(device.dense().bytes(), host.bytes(), host.byte_size()), 0);
}

TEST_P(OnDevice, ComparesAsTheHostDoes) {
  for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
    const double unit = std::ldexp(1, -precision_of(dtype));
    for (const Index count : {0, 1, 5, 1027, 50'003}) {
      // Allowances of 3 units leave some suspects, and those of 300 none.
      for (const double units : {3, 300}) {
        SCOPED_TRACE(testing::Message() << name_of(dtype) << " x " << count << ", " << units);
        const Target target{
            generate(dtype, count, [](Index i) { return normal(1, i); }),
            generate(DType::Float32, count, [&](Index i) { return units * unit * (1 + uniform(2, i)); })};
        expect_as_on_host(generate(dtype, count, [&](Index i) { return normal(1, i) + 2 * unit * normal(3, i); }),
                          target);
      }
    }
  }
}

TEST_P(OnDevice, ComparesEveryPairOfSpecialValuesAsTheHostDoes) {
  const std::vector<double> special{0, -0.0, 1, -1, 1e-45, 1e-38, 6e-8, 65504, 3e38, -3e38, kInfinity, -kInfinity, NAN};
  const auto size = std::ssize(special);
  for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
    const Tensor actual = generate(dtype, 5000, [&](Index i) { return special[i % size]; });
    const Tensor expected = generate(dtype, 5000, [&](Index i) { return special[i / size % size]; });
    expect_as_on_host(actual, {expected, {}});
    for (const double allowed : {1e-45, 1.0, 3e38}) {
      expect_as_on_host(actual, {expected, generate(DType::Float32, 5000, [&](Index) { return allowed; })});
    }
  }
}

TEST_P(OnDevice, FindsOneElementJustBeyondItsAllowance) {
  const Target target{generate(DType::Float32, 40'000, [](Index) { return 1; }),
                      generate(DType::Float32, 40'000, [](Index) { return 0.5; })};
  const Tensor actual = generate(DType::Float32, 40'000, [](Index i) { return i == 31'234 ? 1.5 + 0x1p-23 : 1.5; });
  const Screening screening = runtime->screen(runtime->upload(actual), target);
  ASSERT_EQ(screening.suspect_count, 1);
  EXPECT_EQ(screening.suspects[0].index, 31'234);
  EXPECT_EQ(screening.worst.index, 31'234);
}

TEST_P(OnDevice, CountsAllSuspectsOfAnAllZeroTensorButReturnsOnlySome) {
  const Target target{generate(DType::Float32, 100'000, [](Index) { return 1; }), {}};
  const Screening screening = runtime->screen(runtime->upload(Tensor::zeros(DType::Float32, {100'000})), target);
  EXPECT_EQ(screening.suspect_count, 100'000);
  EXPECT_EQ(std::ssize(screening.suspects), Screening::kMostSuspects);
  EXPECT_EQ(screening.worst.index, 0);
  EXPECT_TRUE(screening.all_zero);
}

TEST_P(OnDevice, ComparesAViewThatIsNotAligned) {
  const Tensor whole = runtime->upload(generate(DType::Float16, 3001, [](Index i) { return normal(1, i); }));
  const Tensor view(DType::Float16, {3000}, {1}, 1, whole.storage());
  const Target target{generate(DType::Float16, 3000, [](Index i) { return i % 7 == 0 ? 0 : normal(1, i + 1); }), {}};
  expect_same(runtime->screen(view, target), screen_on_host(view.dense(), target));
}

TEST_P(OnDevice, UploadsATargetOnceForAllCandidates) {
  const Target target{generate(DType::Float32, 100, [](Index i) { return i; }), {}};
  for (int candidate = 0; candidate < 2; ++candidate) {
    const auto own = make_runtime();
    EXPECT_EQ(own->screen(own->upload(target.expected), target).suspect_count, 0);
  }
  EXPECT_EQ(target.uploads.size(), 1);
}

TEST_P(OnDevice, ComparesTwoDeviceTensorsWithADerivedTolerance) {
  const Tensor expected = make_runtime()->upload(generate(DType::Float32, 9000, [](Index i) { return normal(1, i); }));
  const double largest = runtime->screen(expected, expected, 0).largest_magnitude;
  const double tolerance = derived_tolerance(DType::Float32, DType::Float32, 100, largest);
  const Tensor actual = runtime->upload(
      generate(DType::Float32, 9000, [&](Index i) { return normal(1, i) + tolerance * (i == 8000 ? 2 : 0.5); }));
  const Screening screening = actual.storage()->judge()->screen(actual, expected, tolerance);
  ASSERT_EQ(screening.suspect_count, 1);
  EXPECT_EQ(screening.suspects[0].index, 8000);
}

TEST_P(OnDevice, AGainUnderOneUlpShowsInTheWholeTensor) {
  const auto with_gain = [](double gain) {
    return generate(DType::BFloat16, 50'000, [&](Index i) { return gain * normal(1, i); });
  };
  const Judge judge(with_gain(1), {.budget = {.relative = 1}});
  EXPECT_TRUE(judge.compare(runtime->upload(with_gain(1))).passed());
  const auto scaled = judge.compare(runtime->upload(with_gain(1.001)));
  EXPECT_FALSE(scaled.passed());
  EXPECT_TRUE(scaled.departure);
}

TEST(IntegerPower, AnEstimateThatIsTwoUnitsLowStillGivesTheWholeNumber) {
  for (const double whole : {3.0, 2048.0, -27.0, 1e12}) {
    EXPECT_EQ(Binary::snap_to_whole(std::nextafter(std::nextafter(whole, 0), 0)), whole);
  }
  EXPECT_EQ(Binary::snap_to_whole(2.9999999), 2.9999999);
}

INSTANTIATE_TEST_SUITE_P(Host, OnDevice, testing::Values("cuda-host"));
INSTANTIATE_TEST_SUITE_P(Gpu, OnDevice, testing::Values("cuda"));

}  // namespace
}  // namespace nodediff::cuda
