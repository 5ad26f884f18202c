#pragma once

// All of the library but the operators' structs (nodediff/ops/) and the GoogleTest assertion (nodediff/gtest.h).

#include "nodediff/builder.h"
#include "nodediff/check.h"
#include "nodediff/compare.h"
#include "nodediff/data.h"
#include "nodediff/executor.h"
