// A thread pool that never waits for a worker that has not started.
//
// A loop's pieces are dealt out as one contiguous range per thread, so repeated calls find their
// data in the same core's cache. A thread that ends its range takes pieces from the others'. One
// caller owns the pool at a time; the rest work alone, and try again after each piece.
#include "cpu/pool.h"

#include <pthread.h>
#include <signal.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/queue.h"
#include "cpu/memory.h"
#include "cpu/placement.h"
#include "cpu/processor.h"

namespace psm::cpu {
namespace {

// Long enough to bridge the Python between two products, short beside a call to another library.
constexpr std::chrono::microseconds kSpinTime{50};
// Each thread wakes this many more, so that no one makes every system call.
constexpr int kWakeFanOut = 4;
// Some processors fetch cache lines in pairs.
constexpr int kApart = 128;

// Whether `done` came true within kSpinTime.
template <class Done>
bool spin_until(const Done& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 16; ++i) {
      if (done()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Where one thread waits for a condition that others make true.
class alignas(kApart) Bed {
 public:
  template <class Done>
  void sleep_until(const Done& done) {
    std::unique_lock lock(mutex_);
    asleep_ = true;
    alarm_.wait(lock, done);
    asleep_ = false;
  }

  void wake() {
    if (!asleep_) return;
    std::unique_lock{mutex_}.unlock();
    alarm_.notify_one();
  }

 private:
  std::atomic<bool> asleep_ = false;
  std::mutex mutex_;
  std::condition_variable alarm_;
};

class Pool {
 public:
  // Runs pieces [first, end), unless another caller has the pool.
  bool try_run(int64_t first, int64_t end, int threads, PieceFunction function, const void* body) {
    if (owned_.load(std::memory_order_relaxed) || owned_.exchange(true)) return false;
    threads = grow(threads);
    for (int i = 0; i < threads; ++i) {
      seats_[i]->next.store(first + share(end - first, threads, i), std::memory_order_relaxed);
      seats_[i]->end = first + share(end - first, threads, i + 1);
    }
    function_ = function;
    callers_processor_.store(current_processor(), std::memory_order_relaxed);
    body_ = body;
    State state = state_.load(std::memory_order_relaxed);
    state_ = {state.loop + 1, static_cast<uint16_t>(threads), 0};

    work(0, threads);
    state = state_;
    while (!state_.compare_exchange_weak(state, {state.loop, 0, state.inside})) {
    }
    wait_for_workers(threads);

    std::exception_ptr failure;
    if (failed_) {
      std::swap(failure, failure_);
      failed_ = false;
    }
    owned_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  struct alignas(8) State {
    uint32_t loop;     // Counts loops, so that a worker joins each once.
    uint16_t invited;  // Threads below this number may join; 0 once the pieces are all taken.
    uint16_t inside;   // Workers that have joined and not left.
  };

  // Seat 0 is the caller's.
  struct Seat {
    alignas(kApart) std::atomic<int64_t> next;
    int64_t end;
    std::atomic<bool> working;
    Bed bed;
    std::optional<Placement> placement;
  };

  // Returns how many of `threads` there are: the system may refuse some.
  int grow(int threads) noexcept {
    if (threads <= started_) return threads;
    // Workers inherit a full mask, which leaves signals to the application's threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; started_ < threads; ++started_) {
        seats_[started_] = std::make_unique<Seat>();
        std::thread(&Pool::serve, this, started_).detach();
      }
    } catch (const std::exception&) {
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started_;
  }

  void serve(int self) {
    while (!claim_thread_storage()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const IeeeMode mode;
    Seat& seat = *seats_[self];
    seat.placement.emplace();
    for (uint32_t last = 0;;) {
      State state;
      const auto invited = [&] {
        state = state_;
        return state.loop != last && self < state.invited;
      };
      do {
        if (!spin_until(invited)) seat.bed.sleep_until(invited);
        const int processor = current_processor();
        if (processor == callers_processor_.load(std::memory_order_relaxed))
          seat.placement->keep_off(processor);
      } while (!count_inside(state, +1));
      last = state.loop;
      seat.working.store(true, std::memory_order_release);
      work(self, state.invited);
      seat.working.store(false, std::memory_order_relaxed);
      while (!count_inside(state, -1)) {
      }
      if (state.inside == 1) seats_[0]->bed.wake();
    }
  }

  // The caller keeps its processor from other spinning threads until a worker needs it.
  void wait_for_workers(int threads) {
    const auto all_left = [&] { return state_.load().inside == 0; };
    while (!spin_until(all_left)) {
      for (int i = 1; i < threads; ++i) {
        Seat& seat = *seats_[i];
        if (!seat.working || seat.placement->has_run()) continue;
        seat.placement->bring_here();
        seats_[0]->bed.sleep_until(all_left);
        return seat.placement->keep_off(current_processor());
      }
    }
  }

  bool count_inside(State& seen, int change) {
    return state_.compare_exchange_strong(
        seen, {seen.loop, seen.invited, static_cast<uint16_t>(seen.inside + change)});
  }

  void work(int self, int threads) noexcept {
    const int first_child = self * kWakeFanOut + 1;
    for (int i = first_child; i < std::min(first_child + kWakeFanOut, threads); ++i) {
      seats_[i]->bed.wake();
    }
    try {
      for (int i = 0; i < threads; ++i) {
        Seat& seat = *seats_[(self + i) % threads];
        while (seat.next.load(std::memory_order_relaxed) < seat.end) {
          const int64_t piece = seat.next.fetch_add(1, std::memory_order_relaxed);
          if (piece < seat.end) function_(body_, piece);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  alignas(kApart) std::atomic<State> state_{};
  PieceFunction function_ = nullptr;
  const void* body_ = nullptr;
  std::atomic<int> callers_processor_ = -1;
  alignas(kApart) std::atomic<bool> owned_ = false, failed_ = false;
  std::exception_ptr failure_;
  int started_ = 1;
  alignas(kApart) std::unique_ptr<Seat> seats_[kMaxThreads] = {std::make_unique<Seat>()};
};

// Never destroyed: its workers sleep through the exit. A forked child, which has none of them,
// abandons it and starts another.
std::atomic<Pool*> current_pool = nullptr;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* existing = current_pool;
  if (existing) return *existing;
  auto fresh = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

}  // namespace

void run_pieces(int64_t pieces, PieceFunction function, const void* body) {
  const IeeeMode mode;
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const int64_t left = pieces - piece;
    const int threads = left == 1 ? 1 : static_cast<int>(std::min<int64_t>(left, thread_count()));
    if (threads > 1 && pool().try_run(piece, pieces, threads, function, body)) return;
    function(body, piece);
  }
}

}  // namespace psm::cpu
