#pragma once

namespace nodediff {

/// Makes the first Ctrl-C a request to stop. The second ends the process.
void stop_on_interrupt();
bool was_interrupted();

}  // namespace nodediff
