package maker

import "C" // for seal.c and cgroup.c
