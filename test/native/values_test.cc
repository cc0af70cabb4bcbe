#include <cmath>

#include "core/text.h"
#include "core/window.h"
#include "harness.h"
#include "sources/gpu/nvml/pcie_total.h"

namespace gpu_native::test {
namespace {

using nvml::PcieTotal;

constexpr double kWrap = 4294967296.0;

TEST(ParseNumber, TakesUnsignedDecimalsAndNothingElse) {
  EXPECT_EQ(parseNumber("799.998"), 799.998);
  EXPECT_EQ(parseNumber("18446744073709551615"), 18446744073709551615.0);
  for (const char* bad : {"", ".", "-1", "1.2.3", "1e3", "N/A", "18446744073709551616"}) {
    EXPECT_TRUE(std::isnan(parseNumber(bad))) << bad;
  }
}

TEST(Json, EscapesWhatWouldEndAString) {
  const Attributes attributes = {{"a", "\"\\\n\xe9"}, {"b", int64_t{-2}}};
  EXPECT_EQ(Json().open('[').object(attributes).text("[").integer(1).close(']').take(),
            "[{\"a\":\"\\u0022\\u005c\\u000a\xe9\",\"b\":-2},\"[\",1]");
}

TEST(Window, NeverOffersAReadingYoungerThanItsMinimum) {
  Window<Nanos> window;
  for (Nanos now = 0; now < 3 * kSecond; now += 7 * kMillisecond) {
    const auto* earlier = window.advance(now, now);
    ASSERT_EQ(earlier != nullptr, now >= kShortestWindow);
    if (!earlier) continue;
    EXPECT_GE(now - earlier->reading, kShortestWindow);
    EXPECT_LT(now - earlier->reading, 3 * kShortestWindow);
  }
}

TEST(PcieTotal, IsExactAcrossAWrapOverAShortInterval) {
  PcieTotal total;
  EXPECT_EQ(total.update(kWrap - 100, kUnknown, 0), 0);
  EXPECT_EQ(total.update(50, kUnknown, 10 * kMillisecond), 150);
  EXPECT_FALSE(total.needsRate());
}

TEST(PcieTotal, CountsWrapsByTheRateOverALongInterval) {
  PcieTotal total;
  total.update(0, 0, 0);
  EXPECT_EQ(total.update(std::fmod(150e9, kWrap), 10.1e9, 15 * kSecond), 150e9);
  EXPECT_TRUE(total.needsRate());
}

TEST(PcieTotal, IsUnknownOverALongIntervalWithoutARate) {
  PcieTotal total;
  total.update(0, kUnknown, 0);
  EXPECT_TRUE(std::isnan(total.update(1000, kUnknown, 15 * kSecond)));
}

TEST(PcieTotal, TrustsAWideCounterAndSurvivesItsReset) {
  PcieTotal total;
  EXPECT_EQ(total.update(1e12, 5e9, 0), 1e12);
  EXPECT_EQ(total.update(1e12 + 7, 5e9, 15 * kSecond), 1e12 + 7);
  EXPECT_EQ(total.update(3, 5e9, 30 * kSecond), 1e12 + 10);
  EXPECT_FALSE(total.needsRate());
}

TEST(Ring, LeavesOutARowThatIsLargerThanItself) {
  Words words(32);
  Ring ring(words.memory(), Ring::Layouts::kRepeated);
  Ring::Stream stream{1};
  Layout layout;
  for (int i = 0; i < 40; ++i) layout.add("value");
  Row row("wide", {});
  row.declare(std::move(layout));
  ring.write(stream, row, 0);
  EXPECT_EQ(words.head(), 0u);
  EXPECT_EQ(stream.nextRow, 1u);
}

}  // namespace
}  // namespace gpu_native::test
