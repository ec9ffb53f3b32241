// "max" and "min" of bools. Any order of the terms gives the same result, so these alone may follow
// the values and the threads.
#include <atomic>
#include <mutex>

#include "cpu/pool.h"
#include "cpu/reduce.h"

namespace psm::cpu {
namespace {

// The first look takes so many terms, and each further one kLookGrowth times as many.
constexpr int64_t kFirstLookTerms = 64, kLookGrowth = 8;

// A block's totals over the terms seen so far.
class Findings {
 public:
  Findings(const Reduction& job, const ReduceTask& task)
      : job_(job), task_(task), count_(task.batch * task.width) {
    std::fill_n(keys_, count_, 0);
  }

  // Adds up to `terms` from `first` on, and returns whether that settles every total.
  bool look(int64_t first, int64_t terms) {
    uint8_t found[kBlockResults + kLineBytes];
    ReduceTask part = task_;
    part.from += first * part.term_stride, part.totals = found, part.last_terms = 0;
    part.terms = std::min(terms, task_.terms - first);
    find_totals(job_, part);
    uint8_t least = UINT8_MAX;
    for (int64_t i = 0, count = count_; i < count; ++i) {
      least = std::min(least, keys_[i] = std::max(keys_[i], found[i]));
    }
    return least >= settling_key(job_.how.from, job_.how.reduce == PSM_MIN);
  }

  void join_to(uint8_t* totals) const {
    std::transform(keys_, keys_ + count_, totals, totals, std::ranges::max);
  }

 private:
  const Reduction& job_;
  const ReduceTask& task_;
  const int64_t count_;
  uint8_t keys_[kBlockResults];
};

}  // namespace

void search(const Reduction& job, const ReduceTask& task) {
  const int64_t most = kGrainBytes / (task.batch * task.width);
  // The kernel for contiguous rows leaves each at the term that settles it.
  int64_t terms = task.term_stride == 1 ? most : kFirstLookTerms;
  if (task.terms <= std::min(terms * kLookGrowth, most)) return find_totals(job, task);

  Findings start(job, task);
  bool is_done = false;
  int64_t first = 0;
  for (; !is_done && first < most; first += terms, terms = std::min(terms * kLookGrowth, most)) {
    is_done = start.look(first, terms) || first + terms >= task.terms;
  }
  auto* const totals = static_cast<uint8_t*>(memset(task.totals, 0, task.batch * task.width));
  start.join_to(totals);
  if (is_done) return;

  // Threads take the rest in turns, so that all are at its front when one has seen enough.
  std::atomic<int64_t> turn = 0;
  const int64_t turns = divide_up(task.terms - first, most);
  std::mutex mutex;
  parallel_for(std::min<int64_t>(turns, thread_count()), [&](int64_t) {
    Findings own = start;
    for (int64_t i = turn++; i < turns; i = turn++) {
      if (own.look(first + i * most, most)) turn = turns;
    }
    const std::lock_guard lock(mutex);
    own.join_to(totals);
  });
}

}  // namespace psm::cpu
