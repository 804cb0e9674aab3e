// Größe, in a file that was saved as Latin-1 on Windows.
#pragma once
#define FACTOR 3
