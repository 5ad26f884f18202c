#include <cstdio>

#include "driver/version.h"

int main() { return std::puts(nodediff::version().data()) < 0; }
