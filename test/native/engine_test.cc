#include <thread>

#include "harness.h"

namespace gpu_native::test {
namespace {

// What a test shares with the readers that it made, which can outlive it.
struct Script {
  std::atomic<bool> hang{false};
  std::atomic<bool> fail{false};
  std::atomic<int> inFlight{0};
  std::atomic<int> overlaps{0};
  std::atomic<int> reads{0};
  std::atomic<bool> destroyed{false};
  std::atomic<bool> destroyedOnTestThread{false};
  const std::thread::id testThread = std::this_thread::get_id();
};

class ScriptedReader final : public Reader {
 public:
  explicit ScriptedReader(std::shared_ptr<Script> script) : script_(std::move(script)) {}

  ~ScriptedReader() override {
    script_->overlaps += script_->inFlight;
    script_->destroyedOnTestThread = std::this_thread::get_id() == script_->testThread;
    script_->destroyed = true;
  }

  void read(Row& row) override {
    script_->overlaps += script_->inFlight++;
    while (script_->hang) usleep(500);
    // A new layout on every read, also when the engine is gone.
    row.declare(Layout::of({{"value", {{"read", int64_t{++script_->reads}}}}}));
    row.set(0, 1);
    --script_->inFlight;
    if (script_->fail) throw std::runtime_error("it broke");
  }

 private:
  std::shared_ptr<Script> script_;
};

class EngineTest : public ::testing::Test {
 protected:
  class ScriptedSource final : public Source {
   public:
    explicit ScriptedSource(const ContextPtr& context) {
      for (size_t i = 0; i < scripts.size(); ++i) {
        context->offer("reader" + std::to_string(i), std::make_unique<ScriptedReader>(scripts[i]));
      }
    }
    Status scan() override { return {}; }
  };

  static constexpr SourceType kType = {
      "scripted", SourceType::kDriver,
      [](const Settings&, ContextPtr context) -> std::unique_ptr<Source> {
        return std::make_unique<ScriptedSource>(context);
      }};

  void start(size_t readers) {
    scripts.clear();
    while (scripts.size() < readers) scripts.push_back(std::make_shared<Script>());
    engine_.emplace(testSettings(), std::vector{&kType});
    engine().read();
  }

  void TearDown() override {
    engine_.reset();
    for (const auto& script : scripts) {
      script->hang = false;
      EXPECT_TRUE(eventually([&] { return script->destroyed.load(); }));
      EXPECT_FALSE(script->destroyedOnTestThread);
      EXPECT_EQ(script->overlaps, 0);
    }
  }

  TestEngine& engine() { return *engine_; }
  uint32_t watch(Words& ring) {
    return engine()->startWatch({MetricFilter({"value"}), 100 * kMicrosecond}, ring.memory());
  }

  static inline std::vector<std::shared_ptr<Script>> scripts;
  Words firstRing_{512};
  Words secondRing_{512};
  std::optional<TestEngine> engine_;
};

TEST_F(EngineTest, ReadsAndWatchesNeverOverlapOnOneReader) {
  start(4);
  watch(firstRing_);
  watch(secondRing_);
  for (int i = 0; i < 200; ++i) EXPECT_TRUE(has(engine().read(), "\"stuck\":0"));
  EXPECT_TRUE(eventually([&] { return firstRing_.head() > 5000 && secondRing_.head() > 5000; }));
}

TEST_F(EngineTest, ManyStuckReadersLeaveTheLastOneWorking) {
  start(21);
  for (size_t i = 0; i < 20; ++i) scripts[i]->hang = true;
  const int before = scripts[20]->reads;
  EXPECT_TRUE(has(engine().read(2 * kSecond), "\"stuck\":20"));
  EXPECT_EQ(scripts[20]->reads, before + 1);

  scripts[0]->hang = false;
  EXPECT_TRUE(eventually([&] { return has(engine().read(), "\"stuck\":19"); }));
}

TEST_F(EngineTest, AReaderThatThrowsDegradesItsFeatureAndNoMore) {
  start(2);
  scripts[0]->fail = true;
  EXPECT_TRUE(has(engine().read(), R"("state":"degraded","reason":"reader0: it broke")"));
  scripts[0]->fail = false;
  EXPECT_TRUE(has(engine().read(), R"("state":"active")"));
}

// The sanitizers catch a write to the ring, or a use of the engine, after they are freed.
TEST_F(EngineTest, AStuckCallMayReturnAfterItsRingAndEngineAreGone) {
  start(2);
  auto ring = std::make_unique<Words>(512);
  watch(*ring);
  scripts[0]->hang = true;
  ASSERT_TRUE(eventually([&] { return scripts[0]->inFlight == 1; }));
  engine()->read(kSecond);
  engine_.reset();
  ring.reset();
  ASSERT_TRUE(eventually([&] { return scripts[1]->destroyed.load(); }));
}

TEST_F(EngineTest, AStoppedWatchWritesNoMore) {
  start(2);
  const uint32_t id = watch(firstRing_);
  ASSERT_TRUE(eventually([&] { return firstRing_.head() > 1000; }));
  engine()->stopWatch(id);
  const uint64_t head = firstRing_.head();
  engine().read();
  EXPECT_EQ(firstRing_.head(), head);
}

TEST_F(EngineTest, ClosingSourcesEndsAReadThatWaitsForThem) {
  start(1);
  scripts[0]->hang = true;
  engine()->read(1000 * kSecond);
  ASSERT_TRUE(eventually([&] { return scripts[0]->inFlight == 1; }));
  engine()->closeSources(Roster::Closing::kDrivers);
  EXPECT_TRUE(eventually([&] { return has(engine()->takeMail(), "\"read\":"); }));
  EXPECT_FALSE(engine()->unfinished(Roster::Closing::kDrivers).empty());
}

TEST(Engine, ASourceThatThrowsIsAFault) {
  static constexpr SourceType kBroken = {
      "broken", SourceType::kPlain, [](const Settings&, ContextPtr) -> std::unique_ptr<Source> {
        throw std::runtime_error("no");
      }};
  EXPECT_TRUE(
      has(TestEngine(testSettings(), {&kBroken}).read(), R"("state":"fault","reason":"no")"));
}

}  // namespace
}  // namespace gpu_native::test
