#pragma once

#include <string>
#include <string_view>

#include "driver/report/zoo_result.h"

namespace nodediff {

/// One test case per model and candidate.
std::string junit_report(const ZooResult& zoo);

/// Short enough for a comment on a pull request.
std::string markdown_report(const CheckResult& result);
std::string markdown_report(const ZooResult& zoo);

/// An attachment that Netron shows on the model's graph.
std::string netron_report(const CheckResult& result);
/// Throws Error unless it holds just one model.
std::string netron_report(const ZooResult& zoo);

/// One page, with its script and style, that shows this JSON report of a check, a zoo, a gate or a hunt.
std::string html_report(std::string_view json, std::string_view title);

}  // namespace nodediff
