/* What timeline.c needs of drive.c. */
#pragma once

#include "thread/job.h"

hqi_job *hqi_timeline_run_job(hqi_job *job);
