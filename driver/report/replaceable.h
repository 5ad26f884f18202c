#pragma once

#include <string>

// Which files a report may replace. A report travels alone, so what shows that it is unchanged lies within it.

namespace nodediff {

enum class ReportFormat { Json, Html, Junit, Markdown, Netron };

/// The report as it goes into a file. Where its format has comments, a last one holds the digest of the rest.
std::string with_digest(std::string report, ReportFormat format);

/// False for a stream, which is appended to, and for a file that is missing or empty.
bool would_lose_contents(const std::string& path);

/// Throws Error if writing there would lose anything but an unchanged report of this format.
void require_replaceable(const std::string& path, ReportFormat format);

}  // namespace nodediff
