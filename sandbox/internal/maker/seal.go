package maker

import "C" // for seal.c
