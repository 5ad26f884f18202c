#pragma once

namespace nodediff {

/// Makes the first Ctrl-C a request to stop. The second ends the process.
void stop_on_interrupt();
bool was_interrupted();

/// Makes Ctrl-C and SIGTERM print the advice before they end the process.
void advise_on_interrupt(const char* advice);

/// Makes a write past a file size limit fail, which is reported, where it would end the process.
void survive_file_size_limit();

}  // namespace nodediff
