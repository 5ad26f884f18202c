#pragma once

#include <algorithm>

#include "driver/hunt/hunt.h"
#include "driver/report/fields.h"

// What a hunt and its workers tell each other: a Task for each graph, and its Answer.

namespace nodediff::hunt {

/// What spares a worker work. A hunt's result does not depend on how much of it a worker has.
struct Cache {
  /// By label, operator, version and type.
  std::map<std::string, bool> supported;
  /// By label and group.
  std::map<std::string, std::int64_t> first_graphs;

  bool empty() const { return supported.empty() && first_graphs.empty(); }
  void add(const Cache& more) {
    supported.insert(more.supported.begin(), more.supported.end());
    for (const auto& [group, graph] : more.first_graphs) {
      std::int64_t& first = first_graphs.try_emplace(group, graph).first->second;
      first = std::min(first, graph);
    }
  }
};

struct Task {
  /// Graphs are numbered from 0 over all shards.
  std::int64_t graph = 0;
  /// What all workers have learned since this one's last task.
  Cache learned;
};

struct Answer {
  Result result;
  Cache learned;
};

inline void list_fields(Fields& field, Cache& cache) {
  field.unless_empty("supported", cache.supported);
  field.unless_empty("first_graphs", cache.first_graphs);
}

inline void list_fields(Fields& field, Task& task) {
  field("graph", task.graph);
  field("learned", task.learned);
}

inline void list_fields(Fields& field, Answer& answer) {
  field("result", answer.result);
  field("learned", answer.learned);
}

}  // namespace nodediff::hunt
