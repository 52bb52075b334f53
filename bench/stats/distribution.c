#include "bench/stats/distribution.h"

#include <math.h>
#include <nifti/nifticdf.h>
#include <pthread.h>

/* nifticdf's codes, which its header does not name. */
enum { STUDENT_T = 3, STANDARD_NORMAL = 5, BETA = 7 };

/* nifticdf keeps its working state in static variables. */
static pthread_mutex_t library = PTHREAD_MUTEX_INITIALIZER;

static double quantile(double probability, int distribution, double first, double second)
{
    if (!(probability > 0 && probability < 1))
        return NAN;
    pthread_mutex_lock(&library);
    double value = nifti_cdf2stat(probability, distribution, first, second, 0);
    pthread_mutex_unlock(&library);
    return value;
}

double bf_t_quantile(double probability, double degrees)
{
    return degrees > 0 ? quantile(probability, STUDENT_T, degrees, 0) : NAN;
}

double bf_normal_quantile(double probability)
{
    return quantile(probability, STANDARD_NORMAL, 0, 0);
}

double bf_beta_quantile(double probability, double a, double b)
{
    return a > 0 && b > 0 ? quantile(probability, BETA, a, b) : NAN;
}

double bf_t_two_sided(double t, double degrees)
{
    if (!isfinite(t) || !(degrees > 0))
        return NAN;
    pthread_mutex_lock(&library);
    double tail = nifti_stat2rcdf(fabs(t), STUDENT_T, degrees, 0, 0);
    pthread_mutex_unlock(&library);
    return fmin(1, 2 * tail);
}
