#pragma once

// Opaque: only Bionic reads the contents. The size is several times that of Bionic's state.
typedef struct { long __room[4]; } mbstate_t;
