{
  'target_defaults': {
    'include_dirs': ['native'],
    'cflags_cc!': ['-fno-exceptions', '-fno-rtti', '-std=gnu++17', '-std=gnu++20'],
    'cflags_cc': ['-std=c++17', '-fvisibility=hidden', '-fvisibility-inlines-hidden'],
    'cflags': ['-fno-plt'],
    # A lane that is stuck in a driver outlives its Node environment, so its code must stay mapped.
    'ldflags': ['-Wl,-z,nodelete'],
    'libraries': ['-ldl'],
  },
  'targets': [
    {
      'target_name': 'gpu_native',
      'sources': ['<!@(find native/addon.cc native/core native/sources -name "*.cc")'],
      'include_dirs': ['<!(node -p "require(\'node-addon-api\').include_dir")'],
      'defines': [
        'NAPI_VERSION=8',
        'NODE_ADDON_API_CPP_EXCEPTIONS',
        'NODE_ADDON_API_CPP_EXCEPTIONS_ALL',
        'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS',
      ],
    },
    {
      'target_name': 'nvml_replay',
      'type': 'shared_library',
      'sources': ['<!@(find native/replay -name "*.cc")'],
    },
  ],
}
