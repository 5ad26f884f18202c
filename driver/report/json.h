#pragma once

#include "engine/support/json.h"
